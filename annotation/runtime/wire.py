"""Plain data as lines of JSON, for the link to the model worker and the commands' route.

Unlike pickle, reading a line can build nothing but arrays and this project's dataclasses.
"""

import base64
import dataclasses
import importlib
import json
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

OUR_PACKAGES = ("annotation", "fast_core", "storage")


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
