"""Write records in the format that the file's extension names. The file appears whole or not at all."""

import codecs
import csv
import datetime
import gzip
import json
import math
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from fast_core.errors import StudioError
from storage.files import cells
from storage.files.table import Record

Writer = Callable[[IO[bytes], Sequence[str], Sequence[Record]], None]


def write_records(path: Path, records: Sequence[Mapping[str, object]], fields: Sequence[str] = ()) -> None:
    """`fields` is the header when there are no records to take one from."""
    try:
        write, zipped = _writer(path)
        plain = [_plain(record) for record in records]
        header = list(dict.fromkeys(key for record in plain for key in record)) or list(fields)
        with _replacing(path) as file:
            if zipped:
                # No name or time inside, so that the same records give the same bytes.
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                    write(cast(IO[bytes], packed), header, plain)
            else:
                write(file, header, plain)
    except StudioError as error:
        raise StudioError(f"Cannot write {path.name}: {error}") from error
    except UnicodeEncodeError as error:
        raise StudioError(
            f"Cannot write {path.name}: a text holds half a character, which no format can store. Correct it."
        ) from error
    except OSError as error:
        raise StudioError(
            f"Cannot write {path}: {(error.strerror or str(error)).lower()}. "
            "Choose a file in a folder that exists, is writable and has room."
        ) from error


def _writer(path: Path) -> tuple[Writer, bool]:
    name = path.name.lower()
    extension = name.removesuffix(".gz").rpartition(".")[2] if "." in name else ""
    zipped = name.endswith(".gz")
    if extension in _TEXT_WRITERS:
        return _TEXT_WRITERS[extension], zipped
    if extension == "parquet" and not zipped:
        from storage.files.parquet import write_parquet

        return write_parquet, False
    if extension == "xlsx" and not zipped:
        from storage.files.xlsx import write_xlsx

        return write_xlsx, False
    raise StudioError(
        "its extension names no format. Use .jsonl, .json, .csv or .tsv (each also with .gz), .parquet or .xlsx."
    )


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    # Not tempfile, whose files only their owner can read.
    draft = path.with_name(f".export-{secrets.token_hex(8)}.tmp")
    file = draft.open("xb")
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _plain(value: Any) -> Any:
    """A value in the types that JSON has. NaN and infinity, which it lacks, become missing values."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def _json(record: Record) -> bytes:
    text = json.dumps(record, ensure_ascii=False)
    for separator in "\x85\u2028\u2029":  # Legal in JSON, but many readers split lines at them.
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode()


def _write_json_lines(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    file.writelines(_json(record) + b"\n" for record in records)


def _write_json(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    file.write(b"[")
    file.writelines((b",\n" if at else b"\n") + _json(record) for at, record in enumerate(records))
    file.write(b"\n]\n")


def _write_delimited(separator: str, file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    names, rows = cells.flatten(records, header, guarded=True)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), delimiter=separator)
    writer.writerow(map(cells.guard, names))
    writer.writerows(rows)


_TEXT_WRITERS: dict[str, Writer] = {
    "jsonl": _write_json_lines,
    "ndjson": _write_json_lines,
    "json": _write_json,
    "csv": partial(_write_delimited, ","),
    "tsv": partial(_write_delimited, "\t"),
}
