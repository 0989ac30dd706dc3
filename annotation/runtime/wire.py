"""What crosses from one process or thread to another: events, and plain data as lines of JSON.

The worker's link, the commands' route and the pages all pass on the same three: any number of
`Progress`, then one `Finished` or one `Failed`.

Unlike pickle, reading a line can build nothing but arrays and this project's dataclasses.
"""

import base64
import dataclasses
import importlib
import json
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from fast_core.data import Progress, Report
from fast_core.errors import Cancelled, StudioError

Result = TypeVar("Result")

OUR_PACKAGES = ("annotation", "fast_core", "storage")


@dataclass(frozen=True)
class Finished(Generic[Result]):
    result: Result


@dataclass(frozen=True)
class Failed:
    message: str


Event: TypeAlias = Progress | Finished[Result] | Failed


def events(work: Callable[[Report], Result]) -> Generator[Event[Result], None, None]:
    """Run work beside the caller, yielding its progress and then how it ended.

    When the caller stops listening, the work is cancelled at its next report.
    """
    inbox: queue.SimpleQueue[Event[Result]] = queue.SimpleQueue()
    abandoned = threading.Event()

    def report(progress: Progress) -> None:
        if abandoned.is_set():
            raise Cancelled("Cancelled.")
        if inbox.empty():  # A slow listener gets the latest progress, not a backlog.
            inbox.put(progress)

    def run() -> None:
        try:
            inbox.put(Finished(work(report)))
        except StudioError as error:
            inbox.put(Failed(str(error)))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            inbox.put(Failed(f"The app failed ({cause}). Its terminal has the details."))
            raise

    threading.Thread(target=run, daemon=True).start()
    try:
        while isinstance(event := inbox.get(), Progress):
            yield event
        yield event
    finally:
        abandoned.set()


def dumps(value: Any) -> bytes:
    return json.dumps(_plain(value)).encode() + b"\n"


def loads(line: bytes | str) -> Any:
    return json.loads(line, object_hook=_rebuild)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        values = [_plain(getattr(value, field.name)) for field in dataclasses.fields(value)]
        return {"dataclass": [type(value).__module__, type(value).__name__, values]}
    if isinstance(value, np.ndarray):
        data = base64.b64encode(value.tobytes()).decode()
        return {"array": [value.dtype.str, value.shape, data]}
    if isinstance(value, PathLike):
        return str(value)
    if isinstance(value, Mapping):
        return {"dict": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_plain(item) for item in value]}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(tagged: dict[str, Any]) -> Any:
    [(tag, content)] = tagged.items()
    if tag == "array":
        dtype, shape, data = content
        return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
    if tag == "dataclass":
        module, name, values = content
        return _our_dataclass(module, name)(*values)
    return dict(content) if tag == "dict" else tuple(content)


def _our_dataclass(module: str, name: str) -> type:
    if module.split(".")[0] in OUR_PACKAGES:
        kind = getattr(importlib.import_module(module), name)
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return kind
    raise ValueError(f"{module}.{name} is not one of our dataclasses")
