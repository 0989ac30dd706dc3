"""Read CSV and xlsx: find the header below any titles, and name the cells by it."""

import csv
import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import IO, Any

from fast_core.errors import StudioError
from fast_core.text import counted
from storage.files.columns import field_of
from storage.files.table import (
    MAX_RECORD_CHARACTERS,
    MAX_SHEET_ROWS,
    BadRow,
    Record,
    Records,
    Table,
    apply_notes,
    check_file_size,
    compact,
    quote,
)

_Rows = Iterator[tuple[str, list[str] | BadRow]]
_SEPARATORS = {",": "CSV, commas", ";": "CSV, semicolons", "\t": "TSV", "|": "CSV, bars"}
_ONE_COLUMN = "\x1f"


def _find_header(rows: Sequence[Sequence[str]], named: Collection[str]) -> tuple[int, int]:
    """The place of the first row with the most known names in it, and how many those are."""
    wanted = set(map(compact, named))

    def is_known(cell: str) -> bool:
        field = field_of(cell[:100])  # "A" and "Response B" are as likely to be labels.
        return bool(field and not field.startswith("response_")) or compact(cell[:100]) in wanted

    known = [sum(map(is_known, set(row))) if len(row) > 1 else 0 for row in rows]
    if any(known):
        return known.index(max(known)), max(known)
    return next((at for at, row in enumerate(rows) if "".join(row).strip()), 0), 0


def _records(rows: _Rows, header_at: int) -> Records:
    *above, header = [row for _, row in islice(rows, header_at + 1) if isinstance(row, list)]
    if any(sum(map(bool, row)) >= sum(map(bool, header)) > 2 for row in above):
        raise StudioError("it has a full row above its header. Move the header to the top.")
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header, 1):
        seen[name := cell.strip() or f"column {position}"] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    width = len(names)
    for place, row in rows:
        if isinstance(row, BadRow):
            yield place, row
        elif any(map(str.strip, row[width:])):
            advice = "a text that holds the separator needs double quotes around it"
            cells = counted(len(row), "cell")
            yield place, BadRow(f"it has {cells} and the header has {width}; {advice}.")
        elif any(map(str.strip, row)) and not (width > 1 and row[1:] == header[1:]):
            record: Record = {name: cell or None for name, cell in zip(names, row, strict=False)}
            yield place, apply_notes(record)


def read_csv(top: list[str], rest: Iterator[str], named: Collection[str]) -> Table:
    """Read a text's lines as columns or, if they have no header, as one prompt each."""
    lines: Iterable[str] = chain(top, rest)
    if top and top[0].startswith("```"):  # A Markdown fence.
        top = "".join(lines).rstrip().removesuffix("```").splitlines(keepends=True)
        top[0] = "\n"
        lines = top
    cells = [re.split("[,;\t|]", line[:10_000].strip("\r\n")) for line in top[:50]]
    at, known = _find_header(cells, named)
    try:
        dialect = csv.Sniffer().sniff(
            top[at][:10_000] if known else "".join(top[at : at + 20])[:10_000], "".join(_SEPARATORS)
        )
        separator, spaced = dialect.delimiter, dialect.skipinitialspace
    except csv.Error:
        separator, spaced = _ONE_COLUMN, False
    if declared := re.match(r'(?i)"?sep=([^\r\n"])', "".join(top[:1])):  # Excel's.
        at, separator = max(at, 1), declared[1]
    elif not known and (spaced or separator == _ONE_COLUMN):  # Prose has a space after a comma.
        if len(top) > 3 and not top[1].strip() and top[3].strip() and field_of(top[2][:100]):
            at = 2  # Below a title.
        if not top or not (field_of(top[at][:100]) == "prompt" or top[at].strip() in named):
            return Table(_prompts(lines), "Plain text")
        separator = _ONE_COLUMN

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    lines = iter(lines)
    titles = [next(csv.reader([line], delimiter=separator), []) for line in islice(lines, at)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    rows = chain((("a title", title) for title in titles), _csv_rows(reader, at))
    return Table(_records(rows, at), _SEPARATORS.get(separator, "CSV"))


def _prompts(lines: Iterable[str]) -> Records:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield f"line {number}", {"prompt": line.rstrip("\r\n")}


def _csv_rows(reader: Any, lines_above: int) -> _Rows:
    while True:
        place = f"line {lines_above + reader.line_num + 1}"
        try:
            yield place, next(reader)
        except StopIteration:
            return
        except csv.Error:
            cause = 'a quoted text is not closed, or holds a " that should be doubled'
            yield place, BadRow(f"{cause}, by line {lines_above + reader.line_num}.")


def read_xlsx(file: IO[bytes], named: Collection[str]) -> Table:
    import openpyxl  # Slow to load, and seldom needed.

    check_file_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    written, results = (
        openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
        for data_only in (False, True)
    )
    headers = {}
    for sheet in written.worksheets:
        top = list(islice(_sheet_rows(sheet, results[sheet.title]), 50))
        if sum(map(any, top)) > 1:
            headers[sheet.title] = (*_find_header(top, named), max(map(len, top)))
    titles = [title for title, (_, known, _) in headers.items() if known] or list(headers)
    if len(titles) > 1:
        raise StudioError(
            f"the sheets {' and '.join(map(quote, titles))} all hold rows. "
            "Save each as a file of its own."
        )
    if not titles:
        return Table(iter(()))
    [title] = titles
    at, _, width = headers[title]
    rows = enumerate(_sheet_rows(written[title], results[title]), 1)
    padded = ((f"row {number}", row + [""] * (width - len(row))) for number, row in rows)
    return Table(_records(padded, at), f"Excel, sheet {quote(title)}")


def _sheet_rows(written: Any, results: Any) -> Iterator[list[str]]:
    """Each row as text. A formula gives its saved result, or itself if no program ever ran it."""
    for sheet in (written, results):
        sheet.reset_dimensions()  # Some writers declare a smaller range than they fill.
    result_rows = enumerate(results.iter_rows())  # It is read only as far as there are formulas.
    for number, row in enumerate(written.iter_rows()):
        if number >= MAX_SHEET_ROWS:
            raise StudioError(f"a sheet has more than {MAX_SHEET_ROWS:,} rows. Save it as CSV.")
        if any(cell.data_type == "f" for cell in row):
            saved = next(cells for at, cells in result_rows if at == number)
            row = [
                cell if result.value is None and result.data_type != "str" else result
                for cell, result in zip_longest(row, saved)
            ]
        yield [_as_excel_shows(cell.value) for cell in row]


def _as_excel_shows(value: object) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).upper()
