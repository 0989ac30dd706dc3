"""Reach the app that holds a study. It leaves its address and a key in the study's folder."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import httpx

from annotation.runtime import wire
from fast_core.data import Report
from fast_core.errors import StudioError
from storage.study import in_use

FILE = "server.json"


@dataclass(frozen=True)
class App:
    url: str
    key: str  # Not the researcher's secret: commands name files on this machine, which a browser must not.

    def run(self, report: Report, command: str, *arguments: object) -> Any:
        try:
            with httpx.stream(
                "POST",
                f"{self.url}/api/command",
                content=wire.dumps((command, *arguments)),
                headers={"Authorization": f"Bearer {self.key}"},
                timeout=httpx.Timeout(None, connect=5),
                trust_env=False,
            ) as response:
                for line in response.raise_for_status().iter_lines():
                    kind, value = wire.loads(line)
                    if kind == "result":
                        return value
                    if kind == "error":
                        raise StudioError(value)
                    report(value)
        except httpx.HTTPError as error:
            raise StudioError(f"Lost the app at {self.url} ({error}). Run the command again.") from None
        raise StudioError(f"The app at {self.url} stopped before it finished. Run the command again.")


def running_app(folder: Path) -> App | None:
    """The file is left behind by an app that was killed, so it counts only while the study is held."""
    try:
        return App(**json.loads((folder / FILE).read_text())) if (folder / FILE).exists() and in_use(folder) else None
    except (OSError, ValueError):
        return None


@contextmanager
def announce(folder: Path, url: str) -> Iterator[App]:
    app = App(url, secrets.token_urlsafe(24))
    with open(folder / FILE, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        json.dump(asdict(app), file)
    try:
        yield app
    finally:
        (folder / FILE).unlink(missing_ok=True)
