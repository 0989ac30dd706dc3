"""Which models do new work, and where they run. None leaves the choice to the app."""

import os
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal, Self

from fast_core.errors import StudioError
from fast_core.features import SCORER_VERSIONS, Scorer
from fast_core.models.engine import KEY_VARIABLE, Server

File = str | PathLike[str]

SCORERS = [name for name in SCORER_VERSIONS if name != "measured"]  # Counting is never a choice.


def model_name(name: File | None) -> str | None:
    """Make a local folder absolute, so that it means the same to the app and on the next run."""
    if not name:
        return None
    if Path(name).is_dir():
        return str(Path(name).resolve())
    return str(name)


@dataclass(frozen=True)
class Options:
    model: str | None = None
    embedder: str | None = None
    scorer: Scorer | None = None
    discovery: Literal["catalogue", "model"] | None = None
    server: Server | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        known_scorer = self.scorer in (None, *SCORERS)
        known_discovery = self.discovery in (None, "catalogue", "model")
        if not (known_scorer and known_discovery):
            raise StudioError(
                f"The scorer must be one of {', '.join(SCORERS)}, "
                "and the discovery catalogue or model."
            )

    @property
    def route(self) -> Literal["catalogue", "model"]:
        """A model's proposals have no examples, so an embedder alone could hardly score them."""
        return self.discovery or ("catalogue" if self.scorer == "embedding" else "model")

    @classmethod
    def from_flags(
        cls,
        *,
        model: File | None,
        embedder: File | None,
        scorer: Scorer | None,
        discovery: Literal["catalogue", "model"] | None,
        server: str | None,
        server_model: str | None,
        ray: str | None,
    ) -> Self:
        named_server = None
        if server or server_model:
            # The key comes from the environment, which keeps it out of shell history and `ps`.
            key = os.environ.get(KEY_VARIABLE, "").strip()
            named_server = Server(server or "", server_model or "", key)
        return cls(
            model=model_name(model),
            embedder=model_name(embedder),
            scorer=scorer,
            discovery=discovery,
            server=named_server,
            ray=ray,
        )

    def over(self, app: "Options") -> "Options":
        """Lay a command's options over those of the running app that it goes through."""
        if self.ray and self.ray != app.ray:
            raise StudioError(
                "The app that holds this study was not started with that --ray. Restart it with it."
            )
        return replace(app, **{name: value for name, value in vars(self).items() if value})
