"""What every format is read into: named values, before any of them has a meaning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fast_core.errors import StudioError


class BadRow(StudioError):
    """A fault in one row, which leaves the others readable."""


Record = dict[str, object]

# Where a record stands ("line 3"), and the record. A fault is yielded, because raising would end the stream.
Records = Iterator[tuple[str, Record | BadRow]]


@dataclass(frozen=True, slots=True)
class Table:
    format: str
    header: tuple[str, ...]
    records: Records
    typed: bool  # False when every cell is text, so that a list or a missing value has to be inferred.
    # Set when the header comes from the first records only: reads the file again for all of it.
    complete: "Callable[[], Table] | None" = None


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value == []


def quote(value: object) -> str:
    """A value from the file, short and printable enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")
