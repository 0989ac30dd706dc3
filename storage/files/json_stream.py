"""Decode a JSON document one array item at a time, so that its size does not set the memory used."""

import json
import re
from collections.abc import Iterator
from typing import IO

from fast_core.errors import StudioError
from storage.files import limits
from storage.files.table import BadRow, Record, quote

_FILLED = re.compile(r"[^\s,\ufeff\x1a]")
_CHUNK = 1 << 20


def _unique_keys(pairs: list[tuple[str, object]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise BadRow(f"the key {quote(key)} appears twice with different values.")
    return record


# Numbers stay text, so that a response of 1.50 keeps its zero. NaN is how pandas writes a missing value.
DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    strict=False,
)


def json_fault(error: json.JSONDecodeError | RecursionError) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply."
    return f"the JSON is cut short or broken ({error.msg.removesuffix(' at').removesuffix(' starting')})."


class JsonStream:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._buffer = ""
        self._at = 0
        self._line = 1

    def values(self) -> Iterator[tuple[int, object, bool]]:
        """Each top-level value or array item: its line, itself, and whether it is in an array."""
        in_array = False
        while character := self._peek():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                self._advance(self._at + 1)
            elif character in "#/`":  # A comment, or a Markdown fence.
                end = self._buffer.find("\n", self._at)
                self._advance(end if end >= 0 else len(self._buffer))
            elif in_array or character == "{":
                yield self._line, self._value(), in_array
            else:
                raise self._broken("there is text outside the JSON.")
        if in_array:
            raise self._broken("the JSON array is never closed, so the file may be cut short.")

    def _peek(self) -> str:
        while not (match := _FILLED.search(self._buffer, self._at)):
            self._advance(len(self._buffer))
            if not self._fill():
                return ""
        self._advance(match.start())
        return match.group()

    def _value(self) -> object:
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                at_the_edge = error.pos > len(self._buffer) - 12 or error.msg.startswith("Unterminated")
                if not (at_the_edge and self._fill()):
                    self._advance(error.pos)
                    raise self._broken(json_fault(error)) from error
            except RecursionError as error:
                raise self._broken(json_fault(error)) from error
            except BadRow as fault:
                raise self._broken(str(fault)) from fault
            else:
                self._advance(end)
                return value

    def _fill(self) -> bool:
        held = len(self._buffer) - self._at
        room = limits.RECORD_CHARACTERS - held
        if room <= 0:
            raise StudioError(
                f"the JSON value at line {self._line} is longer than {limits.RECORD_CHARACTERS:,} "
                "characters. Save one row a line, as JSON Lines."
            )
        more = self._stream.read(min(max(held, _CHUNK), room))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _broken(self, cause: str) -> StudioError:
        return StudioError(f"at line {self._line}, {cause} Correct it or save the file again.")
