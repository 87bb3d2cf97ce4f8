"""Plots and reports. They read run folders and never import the trainer."""
