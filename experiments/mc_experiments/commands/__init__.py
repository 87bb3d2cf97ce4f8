"""One module a command, each with an `Options` dataclass and `run(options)`.

They import JAX and other slow libraries inside `run`, so that `--help` answers at once.
"""
