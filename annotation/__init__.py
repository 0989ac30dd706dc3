"""The application. `Studio` and `StudioError` are its public names; the rest is internal."""

from typing import TYPE_CHECKING, Any

from fast_core.errors import StudioError

if TYPE_CHECKING:
    from annotation.studio import Studio

__all__ = ["Studio", "StudioError"]


def __getattr__(name: str) -> Any:
    # The model worker lives in this package too, and should not load the database to get there.
    if name == "Studio":
        from annotation.studio import Studio

        return Studio
    raise AttributeError(name)
