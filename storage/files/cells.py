"""Put values into cells that hold only text, and get the same values back.

A cell cannot say whether `[1]` is a list or a text, or whether an apostrophe is the writer's or our guard
against formulas. So an export that has such cells gains one column, which says for each row what they are.
A file without that column is never unescaped.
"""

import json
import re
from collections.abc import Collection, Sequence

from storage.files.table import BadRow, Record

NOTES = "fast_studio_cells"

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")


def guard(text: str) -> str:
    """The text in a form that no spreadsheet runs."""
    return f"'{text}" if _FORMULA.match(text) else text


def flatten(
    records: Sequence[Record], header: Sequence[str], *, guarded: bool, only: Collection[str] | None = None
) -> tuple[list[str], list[list[object]]]:
    """The header and rows to write. Columns outside `only` keep their values as they are."""
    rows = []
    for record in records:
        row, notes = [], {}
        for name in header:
            value = record.get(name)
            if only is None or name in only:
                value, note = _cell(value, guarded)
                if note:
                    notes[name] = note
            row.append(value)
        rows.append([*row, json.dumps(notes, ensure_ascii=False) if notes else None])
    if any(row[-1] for row in rows):
        return [*header, NOTES], rows
    return list(header), [row[:-1] for row in rows]


def restore(record: Record, *, blank_is_missing: bool) -> Record | BadRow:
    """Undo `flatten` for one row."""
    try:
        notes = dict(json.loads(str(record.pop(NOTES, None) or "{}")))
        for name, value in record.items():
            note = notes.get(name)
            if note == "json":
                record[name] = json.loads(str(value))
            elif note == "guarded":
                record[name] = str(value).removeprefix("'")
            elif note is None and value == "" and blank_is_missing:
                record[name] = None
    except (ValueError, TypeError, RecursionError):
        return BadRow(f"its {NOTES} cell, or a list that it points to, is no longer valid JSON.")
    return record


def _cell(value: object, guarded: bool) -> tuple[object, str | None]:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False), "json"
    if not isinstance(value, str):
        return value, None
    if guarded and _FORMULA.match(value):
        return guard(value), "guarded"
    open_to_inference = not value or value[0] in "[{" or value != value.strip()
    return value, "text" if open_to_inference else None
