"""The application. `Studio` and `StudioError` are its public names; the rest is internal."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any


def _require_ours(package: str) -> None:
    """Name the file that would be imported in place of one of our packages, if there is one."""
    spec = find_spec(package)
    if spec is None:
        return
    [location, *_] = spec.submodule_search_locations or [str(spec.origin)]
    if Path(location).resolve() != Path(__file__).resolve().parents[1] / package:
        raise ImportError(f"{location} hides FaST Studio's own `{package}` package. Rename it.")


_require_ours("fast_core")

from fast_core.errors import StudioError  # noqa: E402

if TYPE_CHECKING:
    from annotation.studio import Studio

__all__ = ["Studio", "StudioError"]


def __getattr__(name: str) -> Any:
    # The model worker lives in this package too, and should not load the database to get there.
    if name == "Studio":
        _require_ours("storage")
        from annotation.studio import Studio

        return Studio
    raise AttributeError(name)
