"""CSV and its relatives, and the plain list of prompts that is left when text has no columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from storage.files import limits
from storage.files.grid import HEADER_SEARCH_ROWS, Rows, check_above, find_header, grid_table
from storage.files.table import BadRow, Table
from storage.files.text import Text

_NO_SEPARATOR = "\x1f"
_FORMATS = {
    ",": "CSV, commas",
    ";": "CSV, semicolons",
    "\t": "TSV",
    "|": "CSV, bars",
    _NO_SEPARATOR: "CSV, one column",
}


@dataclass(frozen=True, slots=True)
class _Dialect:
    separator: str
    above: Sequence[list[str]]
    header: list[str]
    header_end: int  # The line that the header ends on.
    score: int
    regular: bool  # Whether the rows below are as wide as the header.
    quoted: bool = True

    @property
    def spaced(self) -> bool:
        """Whether a space follows every separator, as in a file typed by hand."""
        return len(self.header) > 1 and all(cell.startswith(" ") for cell in self.header[1:])

    def reader(self, text: Text) -> Any:
        return csv.reader(
            islice(text.lines(), self.header_end, None),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )


def read_delimited(text: Text, named: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))
    dialect = _sniff(text.start, named)
    if dialect is None:
        prompts: Rows = ((f"line {at}", [line.rstrip("\r\n")]) for at, line in enumerate(text.lines(), 1))
        return replace(grid_table(f"Plain text, {text.encoding}", ["prompt"], prompts), typed=True)
    check_above(dialect.above, dialect.header)
    if dialect.separator == "\t" and not _fits(dialect, text):
        # Many programs write TSV with no quoting at all, and then a quote is just a character.
        unquoted = replace(dialect, quoted=False)
        dialect = unquoted if _fits(unquoted, text) else dialect
    format = f"{_FORMATS.get(dialect.separator, 'CSV')}, {text.encoding}"
    return grid_table(format, dialect.header, _rows(dialect, text))


def _sniff(start: str, named: Collection[str]) -> _Dialect | None:
    declared = re.match(r'"?sep=([^\r\n"])"?[,;\t]*[\r\n]', start, re.IGNORECASE)
    separators = [declared[1]] if declared else list(_FORMATS)
    found = [_try(start, separator, named) for separator in separators]
    plausible = [dialect for dialect in found if declared or _is_plausible(dialect)]
    return max(plausible, key=lambda d: (d.score, -d.header_end, d.regular, len(d.header)), default=None)


def _try(start: str, separator: str, named: Collection[str]) -> _Dialect:
    reader = csv.reader(io.StringIO(start, newline=""), delimiter=separator)
    rows, ends = zip(*((row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)), strict=True)
    at, score = find_header(rows, named)
    widths = Counter(len(row) for row in rows[at + 1 :] if row)
    regular = widths[len(rows[at])] > 0.6 * widths.total()
    return _Dialect(separator, rows[:at], rows[at], ends[at], score, regular)


def _is_plausible(dialect: _Dialect) -> bool:
    """Tell a header from a prompt that happens to hold commas: two of the three signs must agree."""
    if len(dialect.header) <= 1:
        return dialect.separator == _NO_SEPARATOR and dialect.score > 0 and dialect.header_end <= 3
    prose = dialect.spaced and any(len(cell.split()) > 2 or cell[-1:] in ".?!" for cell in dialect.header)
    if dialect.score == 1 and dialect.header_end == 1 and not prose:
        return True
    return (dialect.score > 1) + dialect.regular + (not prose) >= 2


def _fits(dialect: _Dialect, text: Text) -> bool:
    try:
        return all(len(row) == len(dialect.header) for row in dialect.reader(text) if row)
    except csv.Error:
        return False


def _rows(dialect: _Dialect, text: Text) -> Rows:
    reader = dialect.reader(text)
    while True:
        first = dialect.header_end + reader.line_num + 1
        try:
            yield f"line {first}", next(reader)
        except StopIteration:
            return
        except csv.Error:
            last = dialect.header_end + reader.line_num
            place = f"line {first}" if last == first else f"line {first} to line {last}"
            yield place, BadRow('a quoted text is not closed, or holds a " that should be doubled.')
