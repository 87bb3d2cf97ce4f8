"""The defaults that the command and the function share. Quick to import, for `--help`."""

OPTIMIZER = "adam"
ITERATIONS = 100
GRID = 7
