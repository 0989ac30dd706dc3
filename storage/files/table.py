"""What every format is read into: records of named values, before any of them has a meaning."""

import datetime
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from fast_core.errors import StudioError

MAX_FILE_BYTES = 2_000_000_000
MAX_TEXT_CHARACTERS = 1_000_000
MAX_RESPONSES = 100
MAX_RECORD_CHARACTERS = (MAX_RESPONSES + 10) * MAX_TEXT_CHARACTERS
MAX_SHEET_ROWS = 1_048_576
TOP_RECORDS = 1_000
# A cell cannot say whether an apostrophe is the writer's or our guard against formulas, or whether
# it is blank or missing. An export that has such cells gains this column, which says so.
NOTES = "fast_studio_cells"


class Number(str):
    """A number in JSON, as it was spelt there, so that a response of 1.50 keeps its zero."""

    __slots__ = ()


class BadRow(StudioError):
    """A fault in one row, which leaves the others readable."""


Record = dict[str, Any]
# Each record with its place, such as "line 3". A fault is yielded, as raising would end the stream.
Records = Iterator[tuple[str, Record | BadRow]]


@dataclass
class Table:
    """A stream of records, with the first ones at hand to recognise a format by."""

    records: Records
    format: str = ""
    encoding: str | None = None
    path: Path = Path()
    neighbours: Callable[[], Iterable["Table"]] = tuple  # The files that are imported with it.
    columns: Mapping[str, str] = field(default_factory=dict)  # By field, as --column gives them.
    choices: Mapping[str, str] = field(default_factory=dict)  # As --choice gives them.
    passed_over: list[str] = field(default_factory=list)  # What is neither read nor kept.

    def __post_init__(self) -> None:
        top = list(islice(self.records, TOP_RECORDS))
        self.records = chain(top, self.records)
        self.top = [record for _, record in top if isinstance(record, dict)]
        self.header = list(dict.fromkeys(chain.from_iterable(self.top)))

    def column(self, *names: str) -> str:
        """The first of these columns that the table has, as it spells it, or else ""."""
        spellings = {compact(name): name for name in reversed(self.header)}
        found = (name if name in self.header else spellings.get(compact(name)) for name in names)
        return next(filter(None, found), "")

    def has(self, *names: str) -> bool:
        return all(map(self.column, names))

    def values(self, column: str) -> list[Any]:
        """The column's first values, less the blank ones."""
        return [record[column] for record in self.top if not is_blank(record.get(column))]

    def holds(self, column: str, kind: type) -> bool:
        return any(isinstance(value, kind) for value in self.values(column))

    def assuming(self, choices: Mapping[str, str] | None = None, **columns: str) -> Self:
        """The table with what its format says of its columns, unless the user said otherwise."""
        named = set(map(compact, self.columns.values())) - {""}
        ours = {name: column for name, column in columns.items() if compact(column) not in named}
        return replace(
            self, columns={**ours, **self.columns}, choices=self.choices or choices or {}
        )

    def expand(self, flatten: Callable[[Record], Iterable[Record]]) -> Self:
        """The table with each record replaced by those that `flatten` makes of it."""

        def flattened() -> Records:
            for place, record in self.records:
                try:
                    flat = [record] if isinstance(record, BadRow) else list(flatten(record))
                except BadRow as fault:
                    flat = [fault]
                except (AttributeError, LookupError, TypeError, ValueError):
                    flat = [BadRow("it is not laid out like the rest of the file.")]
                yield from ((place, one) for one in flat)

        return replace(self, records=flattened())

    def merge(self, key: Callable[[Record], Any], join: Callable[[list[Record]], Any]) -> Self:
        """The table with the records that share a key replaced by those that `join` makes."""
        groups: dict[object, tuple[str, Any]] = {}
        for place, record in self.expand(lambda one: [{"key": repr(key(one)), "of": one}]).records:
            if isinstance(record, BadRow):
                groups[record] = place, record
            else:
                groups.setdefault(record["key"], (place, {"all": []}))[1]["all"].append(
                    record["of"]
                )
        grouped = replace(self, records=(groups.pop(one) for one in list(groups)))
        return grouped.expand(lambda group: join(group["all"]))


@lru_cache(maxsize=4096)
def compact(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def without(record: Record, *columns: str) -> Record:
    return {name: value for name, value in record.items() if name not in columns}


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise StudioError(
            f"it holds more than {MAX_FILE_BYTES / 1e9:g} GB once decompressed. "
            "Split it into smaller files."
        )


def check_text(text: str, what: str = "a text", limit: int = MAX_TEXT_CHARACTERS) -> None:
    if len(text) > limit:
        raise BadRow(f"{what} has {len(text):,} characters, and the limit is {limit:,}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        cause = "half a character, or bytes in another encoding, which --encoding can name"
        raise BadRow(f"{what} holds {cause}.") from error


def apply_notes(record: Record) -> Record | BadRow:
    """Give an exported row's cells the values that they had, as its `NOTES` cell describes."""
    if NOTES not in record:
        return record
    try:
        for name, note in dict(json.loads(record.pop(NOTES, None) or "{}")).items():
            if name in record:
                text = str(record[name] or "")
                text = text.removeprefix("'") if note == "guarded" else text
                record[name] = json.loads(text) if note == "json" else text
    except (ValueError, TypeError, RecursionError):
        return BadRow(f"its {NOTES} cell, or a list that it points to, is no longer valid JSON.")
    return record


def plain(value: Any) -> Any:
    """A value in the types that JSON has. NaN and infinity, which it lacks, become None."""
    if isinstance(value, Number):
        return plain(json.loads(value)) if len(value) < 100 else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value == []


def quote(value: object) -> str:
    """A value from the file, short and printable enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")
