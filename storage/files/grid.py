"""What CSV and spreadsheets share: find the header among titles and blank rows, then name the cells."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from fast_core.errors import StudioError
from storage.files import cells
from storage.files.choices import word_label
from storage.files.names import claim, compact
from storage.files.table import BadRow, Record, Records, Table

HEADER_SEARCH_ROWS = 50

Rows = Iterator[tuple[str, list[str] | BadRow]]


def header_score(row: Sequence[str], named: Collection[str]) -> int:
    """How many cells are column names. Three is proof enough, so no later row can outbid the real header."""
    given = {compact(name) for name in named}
    names = {cell for cell in row if 0 < len(cell) < 200 and (claim(cell) or compact(cell) in given)}
    if len(names) == 1 and not any(compact(name) in given or _field(name) == "prompt" for name in names):
        return 0  # More likely a label, such as "A" or "Response B".
    return min(len(names), 3)


def check_above(above: Sequence[Sequence[str]], header: Sequence[str]) -> None:
    """Sorting a sheet can move its header down, and the labels above it must not pass for titles."""
    for at in (at for at, name in enumerate(header) if _field(name) == "choice"):
        if any(sum(map(bool, row)) > 2 and at < len(row) and word_label(row[at]) for row in above):
            raise StudioError("it has labelled rows above its header. Move the header to the top.")


def _field(name: str) -> str | None:
    found = claim(name)
    return found.field if found else None


def find_header(rows: Sequence[Sequence[str]], named: Collection[str]) -> tuple[int, int]:
    """The header's position and score. With no name to go by, the first row that is filled like most."""
    scores = [header_score(row, named) for row in rows]
    if any(scores):
        return scores.index(max(scores)), max(scores)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)
    return next((at for at, count in enumerate(filled) if usual and count >= usual[0][0]), 0), 0


def grid_table(format: str, header: Sequence[str], rows: Rows) -> Table:
    names = _distinct(header)
    visible = tuple(name for name in names if name != cells.NOTES)
    return Table(format, visible, _records(list(header), names, rows), typed=cells.NOTES in names)


def _distinct(header: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header, 1):
        name = cell.strip("\ufeff").strip() or f"column {position}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _records(header: list[str], names: list[str], rows: Rows) -> Records:
    width, noted = len(names), cells.NOTES in names
    for place, row in rows:
        if isinstance(row, BadRow):
            yield place, row
        elif not any(map(str.strip, row)) or _repeats(header, row):
            continue
        elif any(map(str.strip, row[width:])):
            cause = f"it has {len(row)} cells and the header has {width}"
            yield place, BadRow(f"{cause}; a text that holds the separator needs double quotes around it.")
        else:
            record: Record = dict(zip(names, row, strict=False))
            yield place, cells.restore(record, blank_is_missing=True) if noted else record


def _repeats(header: list[str], row: list[str]) -> bool:
    """Files joined end to end repeat their header, and perhaps their byte-order mark."""
    return len(header) > 1 and row[1:] == header[1:] and row[0].strip('\ufeff"') == header[0]
