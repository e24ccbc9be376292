"""The error that users are meant to see."""


class MocodeError(Exception):
    """Something the user can put right. The message names the cause and the fix."""
