"""The error that a user can act on."""


class UserError(Exception):
    """Says what was wrong, where, and what to do. The command line prints it with no traceback."""
