"""The one exception that people are meant to read."""


class StudioError(Exception):
    """Something the user can put right. The message names the cause and the way out."""

    status = 400  # Over HTTP.


class Cancelled(StudioError):
    """Raised by a report, to stop the work that called it."""
