"""Which models do new work, and where they run. None leaves the choice to the app."""

import os
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from fast_core.errors import StudioError
from fast_core.models.served import KEY_VARIABLE, Server

File = str | PathLike[str]


def model_name(name: File | None) -> str | None:
    """A local folder is made absolute, so that it means the same to the app and on the next run."""
    return None if not name else str(Path(name).resolve()) if Path(name).is_dir() else str(name)


@dataclass(frozen=True)
class Options:
    model: str | None = None
    embedder: str | None = None
    scorer: Literal["embedding", "judge"] | None = None
    discovery: Literal["catalogue", "model"] | None = None
    server: Server | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.scorer not in (None, "embedding", "judge") or self.discovery not in (None, "catalogue", "model"):
            raise StudioError("The scorer must be embedding or judge, and the discovery catalogue or model.")

    @classmethod
    def given(
        cls,
        model: File | None,
        embedder: File | None,
        scorer: Literal["embedding", "judge"] | None,
        discovery: Literal["catalogue", "model"] | None,
        server: str | None,
        server_model: str | None,
        ray: str | None,
    ) -> "Options":
        """From the flags. The key comes from the environment, which keeps it out of shell history and `ps`."""
        key = os.environ.get(KEY_VARIABLE, "").strip()
        named = Server(server or "", server_model or "", key) if server or server_model else None
        return cls(model_name(model), model_name(embedder), scorer, discovery, named, ray)

    def over(self, app: "Options") -> "Options":
        """A command's options, where it goes through a running app."""
        if self.ray and self.ray != app.ray:
            raise StudioError("The app that holds this study was not started with that --ray. Restart it with it.")
        return replace(app, **{name: value for name, value in vars(self).items() if value})
