"""The exceptions that people are meant to read."""


class StudioError(Exception):
    """Something the user can put right. The message names the cause and the way out."""

    status = 400  # Over HTTP.
    param: str | None = None  # The field of a request that is at fault, if one is.


class BadField(StudioError):
    def __init__(self, param: str, problem: str) -> None:
        super().__init__(f"{param}: {problem}")
        self.param = param


class NotFound(StudioError):
    status = 404


class Conflict(StudioError):
    status = 409


class Unavailable(StudioError):
    """Nothing is wrong with what was asked, and asking again later may work."""

    status = 503


class Busy(Unavailable):
    """More is asked of the app than it can do. Nothing was changed."""

    def __str__(self) -> str:
        return "The app is busy. Try again in a moment."


class Cancelled(StudioError):
    """Raised by a report, to stop the work that called it."""
