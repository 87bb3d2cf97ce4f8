"""What the scripts in `experiments/` and the `mc-optax` command call."""
