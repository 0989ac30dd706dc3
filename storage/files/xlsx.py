"""Excel workbooks, in and out. Imported on demand, because openpyxl is slow to load."""

import datetime
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from fast_core.errors import StudioError
from storage.files import cells, limits
from storage.files.grid import HEADER_SEARCH_ROWS, Rows, check_above, find_header, grid_table
from storage.files.table import Record, Table, quote

CELL_CHARACTERS = 32_767
SHEET_ROWS = 1_048_576

# What XML forbids or would alter, and an underscore that would pass for the start of such an escape.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def read_xlsx(file: IO[bytes], named: Collection[str]) -> Table:
    try:
        limits.check_file_size(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
        book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise StudioError(
            "it is a zip archive but not a whole xlsx workbook. Unpack it, or save it again as xlsx or CSV."
        ) from error
    sheet, at, header = _data_sheet(file, book, named)
    rows: Rows = (
        (f"row {number}", row + [""] * (len(header) - len(row)))
        for number, row in enumerate(_texts(file, sheet), 1)
        if number > at + 1
    )
    return grid_table(f"Excel, sheet {quote(sheet.title)}", header, rows)


def _data_sheet(file: IO[bytes], book: Any, named: Collection[str]) -> tuple[Any, int, list[str]]:
    """The sheet that holds the rows, the position of its header, and the header."""
    found = []
    for sheet in book.worksheets:
        top = list(islice(_texts(file, sheet), HEADER_SEARCH_ROWS))
        if any(map(any, top)):
            at, score = find_header(top, named)
            has_rows = any(map(any, top[at + 1 :]))
            found.append(((has_rows, score), sheet, at, top))
    if not found:
        raise StudioError("it is empty. Check that it was saved in full.")
    rivals = [quote(sheet.title) for rank, sheet, _, _ in found if rank >= (True, 3)]
    if len(rivals) > 1:
        raise StudioError(f"the sheets {' and '.join(rivals)} all hold rows. Save each as a file of its own.")
    _, sheet, at, top = max(found, key=lambda entry: entry[0])
    check_above(top[:at], top[at])
    # A note typed beside the table has no heading, and is not a sign of a misread row as it is in CSV.
    return sheet, at, top[at] + [""] * (max(map(len, top)) - len(top[at]))


def _texts(file: IO[bytes], sheet: Any) -> Iterator[list[str]]:
    """Each row as text. A formula gives its saved result, or itself when no program ever ran it."""
    sheet.reset_dimensions()  # Some writers declare a smaller range than they fill.
    results = None
    for at, row in enumerate(sheet.iter_rows()):
        if at >= SHEET_ROWS:
            raise StudioError(f"a sheet has more than {SHEET_ROWS:,} rows. Save it again, as CSV.")
        if results is None and any(cell.data_type == "f" for cell in row):
            twin = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)[sheet.title]
            twin.reset_dimensions()
            results = islice(twin.iter_rows(), at, None)
        shown = row if results is None else next(results)
        yield [
            _text(cell.value if result.value is None and result.data_type != "str" else result.value)
            for cell, result in zip(row, shown, strict=True)
        ]


def _text(value: object) -> str:
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def write_xlsx(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    if len(records) >= SHEET_ROWS:
        raise StudioError(f"a sheet holds {SHEET_ROWS:,} rows at most. Export to .csv or .jsonl instead.")
    names, rows = cells.flatten(records, header, guarded=False)
    # Checked in full first: a streaming workbook that is abandoned leaves its temporary files behind.
    escaped = [
        [_escape(value, number, name) for name, value in zip(names, row, strict=True)]
        for number, row in enumerate([list[object](names), *rows], 1)
    ]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("FaST Studio")
    for row in escaped:
        sheet.append([_text_cell(sheet, value) if isinstance(value, str) else value for value in row])
    book.save(file)


def _escape(value: object, number: int, name: str) -> object:
    if type(value) is int and abs(value) >= 10**15:
        return str(value)  # Excel keeps 15 digits, and ids have more.
    if not isinstance(value, str):
        return value
    text = _UNSAFE.sub(lambda match: f"_x{ord(match.group()):04X}_", value)
    length = len(text.encode("utf-16-le")) // 2
    if length > CELL_CHARACTERS:
        raise StudioError(
            f"{quote(name)} in row {number} takes {length:,} characters, and an Excel cell holds "
            f"{CELL_CHARACTERS:,}. Export to .csv, .jsonl or .parquet instead."
        )
    return text


def _text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes a leading "=" for a formula.
    if cells.guard(text) != text:
        cell.quotePrefix = True  # Keeps it text even after someone edits the cell.
    return cell
