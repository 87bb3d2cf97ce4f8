"""The one exception that commands print as a message instead of a traceback."""


class UserError(Exception):
    """A fault in the input or the surroundings. The message names the cause."""
