"""Read a whole file into rows, or refuse it, naming the place, the cause and the way out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fast_core.data import Row
from fast_core.errors import StudioError
from storage.files.columns import Layout, find_layout
from storage.files.formats import open_table
from storage.files.names import compact
from storage.files.rows import RowReader
from storage.files.stray_labels import StrayLabels
from storage.files.table import BadRow, Records, Table

_NO_ROWS = "it has no rows. Check that it was saved in full."


@dataclass(frozen=True, slots=True)
class Reading:
    rows: tuple[Row, ...]
    format: str
    shape: str
    header: tuple[str, ...]
    columns: dict[str, str]  # Field to the column that filled it.
    skipped: tuple[str, ...]  # Why each row that was left out was left out.


def read_rows(
    path: Path,
    columns: Mapping[str, str] | None = None,
    choices: Mapping[str, str] | None = None,
    skip_bad: bool = False,
) -> Reading:
    """`columns` corrects the guess, field to column or to "" for none. `choices` says what values mean."""
    columns = columns or {}
    with _explained(path), open_table(path, [name for name in columns.values() if name]) as table:
        if table.complete:
            with suppress(StudioError):
                return _read(_while_header_holds(table), columns, choices or {}, skip_bad)
            table = replace(table.complete(), format=table.format)
        return _read(table, columns, choices or {}, skip_bad)


def read_header(path: Path) -> tuple[str, ...]:
    """The file's column names, even when their meaning is unclear."""
    with _explained(path), open_table(path) as table:
        return (table.complete() if table.complete else table).header


def _while_header_holds(table: Table) -> Table:
    def records() -> Records:
        header = set(table.header)
        for place, record in table.records:
            if isinstance(record, dict) and not header.issuperset(record):
                raise StudioError("the first records do not have every key.")
            yield place, record

    return replace(table, records=records())


def _read(table: Table, columns: Mapping[str, str], choices: Mapping[str, str], skip_bad: bool) -> Reading:
    if not table.header:
        for place, fault in table.records:
            if isinstance(fault, BadRow):
                raise StudioError(f"at {place}, {fault} No other row can be read either. Save it again.")
        raise StudioError(_NO_ROWS)
    layout = find_layout(table.header, columns)
    strays = StrayLabels(table.header, layout, columns)
    rows, skipped = _read_all(table, RowReader(layout, table.typed, choices), strays, skip_bad)
    if not rows:
        raise StudioError(f"no row can be read. At {skipped[0]}" if skipped else _NO_ROWS)
    strays.check(rows)
    shape = _describe(layout, rows)
    return Reading(tuple(rows), table.format, shape, table.header, layout.columns, tuple(skipped))


def _read_all(table: Table, reader: RowReader, strays: StrayLabels, skip_bad: bool) -> tuple[list[Row], list[str]]:
    rows, skipped = [], []
    for place, record in table.records:
        try:
            if isinstance(record, BadRow):
                raise record
            rows.append(reader.read(record))
            strays.see(record)
        except BadRow as fault:
            if not skip_bad:
                raise StudioError(
                    f"at {place}, {fault} Correct the row, or import only the good ones with --skip-bad-rows."
                ) from fault
            skipped.append(f"{place}: {fault}")
        except StudioError as error:
            raise StudioError(f"at {place}, {error}") from error
    return rows, skipped


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Make every failure a StudioError that opens with the file's name."""
    try:
        yield
    except Exception as error:
        if isinstance(error, StudioError):
            cause = str(error)
        elif isinstance(error, FileNotFoundError):
            cause = f"there is no file at {path}. Check the path."
        elif isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror.lower()}. Check the path, its permissions and the free disk space."
        elif isinstance(error, UnicodeError):
            cause = "its text is cut short or mixes encodings. Save it again as UTF-8."
        else:
            # The zip, XML and Parquet parsers raise all sorts on damaged bytes.
            cause = f"it seems damaged ({type(error).__name__}). Save it again, as CSV or JSON Lines."
        message = f"Cannot read {path.name or path}: {cause}"
        raise StudioError(message.encode(errors="replace").decode()) from error


def _describe(layout: Layout, rows: Sequence[Row]) -> str:
    most = max(len(row.responses) for row in rows)
    if most == 0:
        return "prompts alone"
    if "chosen" in layout.columns:
        shape = "chosen and rejected responses"
    elif "winner_a" in layout.columns or "conversationa" in map(compact, layout.response_columns):
        shape = "Chatbot Arena rows"
    else:
        shape = {1: "prompts with one response", 2: "pairs of responses"}.get(most, "lists of responses")
    if not any(row.choice for row in rows):
        return f"{shape}, without labels"
    return f"{shape}, with labels" + (" and annotators" if any(row.annotator for row in rows) else "")
