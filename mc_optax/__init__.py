"""Moment Centralization for Optax."""
