"""The exceptions that users are meant to see."""


class MocodeError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class Stopped(SystemExit):
    """SIGTERM came, and training saved its state. Uncaught, it ends the program as the signal would have."""

    STATUS = 128 + 15

    def __init__(self, message: str) -> None:
        super().__init__(self.STATUS)
        self.message = message
