"""Turn rows into records, and write records in the format that the file's extension names."""

import codecs
import csv
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa

from fast_core.data import Columns, Metadata, Prompt, Row
from fast_core.errors import StudioError
from storage.files.columns import KEPT_PREFIX
from storage.files.conversations import may_hold_turns
from storage.files.metadata import ID_NAMES, MODEL
from storage.files.reading import is_left_unread
from storage.files.table import MAX_SHEET_ROWS, NOTES, Record, compact, plain, quote

_Writer = Callable[[IO[bytes], Sequence[str], Sequence[Record]], None]
_EXAMPLES = 12


def row_record(row: Row) -> Record:
    """The record that `read_rows` turns back into this row."""
    [first, *later] = row.prompt
    is_text = first.role == "user" and not (later or may_hold_turns(first.content))
    record: Record = {
        "annotator": row.annotator,
        "prompt": first.content if is_text else _messages(row.prompt),
    }
    if len(row.responses) == 2:
        record["response_a"] = row.responses[0]
        record["response_b"] = row.responses[1]
    elif row.responses:
        record["responses"] = list(row.responses)
    if row.chosen_index is None:
        record["choice"] = row.choice
    elif len(row.responses) == 2:
        record["choice"] = "ab"[row.chosen_index]
    else:
        record["chosen_index"] = row.chosen_index
    if row.group is not None:
        record["group"] = row.group
    if row.comment:
        record["comment"] = row.comment
    if row.private:
        record["private"] = row.private
    return record


def with_kept(records: Sequence[Record], kept: Sequence[Columns]) -> list[Record]:
    """Add each record's kept columns.

    One that is ours too, or that an import would take for a field or a label, gets a prefix.
    """
    # By column, a record for each value.
    examples: dict[str, dict[str, Record]] = defaultdict(dict)
    clashing: set[str] = set()
    for record, columns in zip(records, kept, strict=True):
        clashing |= columns.keys() & record.keys()
        for name, value in columns.items():
            if len(examples[name]) < _EXAMPLES:
                examples[name].setdefault(str(value), record | {name: value})
    names = {
        name: name
        if name not in clashing and is_left_unread(name, list(by_value.values()))
        else KEPT_PREFIX + name
        for name, by_value in examples.items()
    }
    return [
        record | {names[name]: value for name, value in columns.items()}
        for record, columns in zip(records, kept, strict=True)
    ]


def preference_records(rows: Iterable[Row]) -> list[Record]:
    """TRL's conversational preference format: a record for each other text that lost a pick."""
    records = []
    for row in rows:
        if row.chosen_index is None:
            continue
        chosen = row.responses[row.chosen_index]
        for rejected in dict.fromkeys(text for text in row.responses if text != chosen):
            record: Record = {
                "prompt": _messages(row.prompt),
                "chosen": [{"role": "assistant", "content": chosen}],
                "rejected": [{"role": "assistant", "content": rejected}],
                "annotator": row.annotator,
            }
            records.append(record | _ids_and_models(row, row.responses.index(rejected)))
    return records


def _ids_and_models(row: Row, rejected: int) -> Columns:
    """Of the kept columns, those that a trainer cannot mistake for its own."""
    kept = row.kept or Metadata()
    columns = kept.of_question | kept.of_row
    ids = {name: value for name, value in columns.items() if compact(name) in ID_NAMES}
    for side, position in (("chosen", row.chosen_index), ("rejected", rejected)):
        if kept.of_responses and MODEL in (about := kept.of_responses[position or 0]):
            ids[f"{side}_model"] = about[MODEL]
    return ids


def _messages(prompt: Prompt) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.content} for turn in prompt]


def write_records(
    path: Path, records: Sequence[Mapping[str, object]], fields: Sequence[str] = ()
) -> None:
    """Write the records to a file. `fields` is the header when there are none to give one."""
    try:
        write = _writer_for(path)
        plain_records = [plain(record) for record in records]
        header = list(dict.fromkeys(chain.from_iterable(plain_records)) or fields)
        with path.open("wb") as file:
            if path.name.lower().endswith(".gz"):
                # No name or time inside, so that the same records give the same bytes.
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as zipped:
                    write(cast(IO[bytes], zipped), header, plain_records)
            else:
                write(file, header, plain_records)
    except StudioError as error:
        raise StudioError(f"Cannot write {path.name}: {error}") from error
    except UnicodeEncodeError as error:
        raise StudioError(f"Cannot write {path.name}: a text holds half a character.") from error


def _writer_for(path: Path) -> _Writer:
    name = path.name.lower()
    extension = name.removesuffix(".gz").rpartition(".")[2] if "." in name else ""
    if extension in _TEXT_WRITERS:
        return _TEXT_WRITERS[extension]
    if extension in _BINARY_WRITERS and not name.endswith(".gz"):
        return _BINARY_WRITERS[extension]
    raise StudioError(
        "its extension names no format. "
        "Use .jsonl, .json, .csv or .tsv (each also with .gz), .parquet or .xlsx."
    )


# JSON


def _encode_json(record: Record) -> bytes:
    text = json.dumps(record, ensure_ascii=False)
    for separator in "\x85\u2028\u2029":  # Legal in JSON, but many readers split lines at them.
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode()


def _write_json_lines(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    file.writelines(_encode_json(record) + b"\n" for record in records)


def _write_json(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    file.write(b"[")
    separator = b"\n"
    for record in records:
        file.write(separator + _encode_json(record))
        separator = b",\n"
    file.write(b"\n]\n")


# Cells that hold only text. `table.apply_notes` gets the values back.

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")


def _guard(text: str) -> str:
    """The text in a form that no spreadsheet runs."""
    return f"'{text}" if _FORMULA.match(text) else text


def _flatten(
    records: Sequence[Record],
    header: Sequence[str],
    *,
    guard_formulas: bool,
    only: Collection[str] | None = None,
) -> tuple[list[str], list[list[object]]]:
    """The header and rows to write. Columns outside `only` keep their values as they are."""
    rows = []
    for record in records:
        row = []
        notes = {}
        for name in header:
            value = record.get(name)
            if only is None or name in only:
                value, note = _cell_and_note(value, guard_formulas)
                if note:
                    notes[name] = note
            row.append(value)
        row.append(json.dumps(notes, ensure_ascii=False) if notes else None)
        rows.append(row)
    if any(row[-1] for row in rows):
        return [*header, NOTES], rows
    return list(header), [row[:-1] for row in rows]


def _cell_and_note(value: object, guard_formulas: bool) -> tuple[object, str | None]:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False), "json"
    if not isinstance(value, str):
        return value, None
    if guard_formulas and _FORMULA.match(value):
        return _guard(value), "guarded"
    open_to_inference = not value or value[0] in "[{" or value != value.strip()
    return value, "text" if open_to_inference else None


def _write_csv(
    file: IO[bytes], header: Sequence[str], records: Sequence[Record], *, separator: str
) -> None:
    names, rows = _flatten(records, header, guard_formulas=True)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), delimiter=separator)
    writer.writerow(map(_guard, names))
    writer.writerows(rows)


# Parquet


def _write_parquet(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    import pyarrow.parquet as pq  # Slow to load, and seldom needed.

    arrays = {name: _typed_array(records, name) for name in header}
    mixed_columns = {name for name, array in arrays.items() if array is None}
    if mixed_columns:
        names, rows = _flatten(records, header, guard_formulas=False, only=mixed_columns)
        for position, name in enumerate(names):
            if arrays.get(name) is None:
                cells = [row[position] for row in rows]
                arrays[name] = pa.array([None if cell is None else str(cell) for cell in cells])
    pq.write_table(pa.table(arrays), file)


def _typed_array(records: Sequence[Record], name: str) -> pa.Array | None:
    """One column with its type, or None when no one type holds all its values."""
    values = [record.get(name) for record in records]
    types = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(types) > 1 or {} in values:
        return None
    try:
        return pa.array(values, type=None if types else pa.string())
    except (pa.ArrowException, OverflowError):
        return None


# Excel workbooks

_MAX_CELL_CHARACTERS = 32_767
# What XML forbids or would alter, and an underscore that would pass for the start of an escape.
_UNSAFE_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def _write_xlsx(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    import openpyxl  # Slow to load, and seldom needed.

    if len(records) >= MAX_SHEET_ROWS:
        raise StudioError(
            f"a sheet holds {MAX_SHEET_ROWS:,} rows at most. Export to .csv or .jsonl instead."
        )
    names, rows = _flatten(records, header, guard_formulas=False)
    rows.insert(0, list(names))
    # Checked in full first: an abandoned streaming workbook leaves its temporary files behind.
    for number, row in enumerate(rows, 1):
        for position, name in enumerate(names):
            row[position] = _escape_for_excel(row[position], row_number=number, column=name)

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("FaST Studio")

    def text_cell(text: str) -> Any:
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl takes a leading "=" for a formula.
        if _FORMULA.match(text):
            cell.quotePrefix = True  # Keeps it text even after someone edits the cell.
        return cell

    for row in rows:
        sheet.append([text_cell(value) if isinstance(value, str) else value for value in row])
    book.save(file)


def _escape_for_excel(value: object, *, row_number: int, column: str) -> object:
    if type(value) is int and abs(value) >= 10**15:
        return str(value)  # Excel keeps 15 digits, and ids have more.
    if not isinstance(value, str):
        return value
    text = _UNSAFE_IN_XML.sub(lambda match: f"_x{ord(match.group()):04X}_", value)
    length = len(text.encode("utf-16-le")) // 2
    if length > _MAX_CELL_CHARACTERS:
        raise StudioError(
            f"{quote(column)} in row {row_number} takes {length:,} characters, and an Excel cell "
            f"holds {_MAX_CELL_CHARACTERS:,}. Export to .csv, .jsonl or .parquet instead."
        )
    return text


_TEXT_WRITERS: dict[str, _Writer] = {
    "jsonl": _write_json_lines,
    "ndjson": _write_json_lines,
    "json": _write_json,
    "csv": partial(_write_csv, separator=","),
    "tsv": partial(_write_csv, separator="\t"),
}
_BINARY_WRITERS: dict[str, _Writer] = {"parquet": _write_parquet, "xlsx": _write_xlsx}
