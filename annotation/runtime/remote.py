"""Reach the app that holds a study. It leaves its address and a key in the study's folder."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from annotation.runtime import wire
from annotation.runtime.options import Options
from annotation.runtime.wire import Event, Failed, Finished
from fast_core.data import Report
from fast_core.errors import StudioError
from storage.study import SERVER, in_use


@dataclass(frozen=True)
class OperationCall:
    """A call of one of `Studio`'s operations, as it is posted to the app."""

    name: str
    options: Options
    working_folder: str  # The caller's, to which its paths are relative.
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(frozen=True)
class App:
    url: str
    # Not the researcher's secret: commands name files on this machine, which a browser must not.
    key: str

    def run(self, call: OperationCall, report: Report) -> Any:
        try:
            with httpx.stream(
                "POST",
                f"{self.url}/api/command",
                content=wire.dumps(call),
                headers={"Authorization": f"Bearer {self.key}"},
                timeout=httpx.Timeout(None, connect=5),
                trust_env=False,
            ) as response:
                for line in response.raise_for_status().iter_lines():
                    event: Event[Any] = wire.loads(line)
                    if isinstance(event, Finished):
                        return event.result
                    if isinstance(event, Failed):
                        raise StudioError(event.message)
                    report(event)
        except httpx.HTTPError as error:
            raise StudioError(
                f"Lost the app at {self.url} ({error}). Run the command again."
            ) from None
        raise StudioError(
            f"The app at {self.url} stopped before it finished. Run the command again."
        )


def running_app(folder: Path) -> App | None:
    """Find the app that serves this study, if one does.

    An app that was killed leaves its file behind. So that counts only while the study is held, and
    whoever next holds the study deletes it.
    """
    file = folder / SERVER
    try:
        if file.exists() and in_use(folder):
            return App(**json.loads(file.read_text("utf-8")))
    except (OSError, ValueError):
        pass
    return None


@contextmanager
def announce(folder: Path, url: str) -> Iterator[App]:
    """Let commands find this app for as long as the block lasts."""
    app = App(url, secrets.token_urlsafe(24))
    private = partial(os.open, mode=0o600)
    try:
        with open(folder / SERVER, "w", encoding="utf-8", opener=private) as file:
            json.dump(asdict(app), file)
    except OSError as error:
        raise StudioError(f"Cannot write to {folder}: {error.strerror}. Make room.") from None
    try:
        yield app
    finally:
        (folder / SERVER).unlink(missing_ok=True)
