"""Open a file as a table. Its content decides the format. CSV and xlsx are in `spreadsheets`."""

import codecs
import gzip
import io
import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import chardet
import pyarrow as pa

from fast_core.errors import StudioError
from storage.files.spreadsheets import read_csv, read_xlsx
from storage.files.table import (
    MAX_RECORD_CHARACTERS,
    BadRow,
    Number,
    Record,
    Records,
    Table,
    apply_notes,
    check_file_size,
    quote,
)

SAVE_AGAIN = "Save the data as CSV, JSON Lines, Parquet or xlsx."
# These are text, and would pass for a list of prompts.
_DOCUMENT = re.compile(r"(?i)%PDF-|\{\\rtf|<(\?xml|!doctype html|html)|version https://git-lfs")
_JSON = re.compile(r"""(?m)\A\[\s*([\[{"\]]|\Z)|\A\{\s*(["'}]|\Z)|^\{"\w[^"]*":.*\}\s*\n\{\"""")
_COMMENT = ("#", "//", "```")


@contextmanager
def open_table(path: Path, named: Collection[str], encoding: str | None) -> Iterator[Table]:
    """The columns that the user has named help to find a spreadsheet's header."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(opened := path.open("rb"))
        is_zipped = opened.peek(2).startswith(b"\x1f\x8b")
        if is_zipped or not file.seekable():
            stream = gzip.GzipFile(fileobj=file) if is_zipped else file
            file = stack.enter_context(tempfile.TemporaryFile())
            while chunk := stream.read(1 << 20):
                check_file_size(file.tell() + len(chunk))
                file.write(chunk)
        check_file_size(file.seek(0, io.SEEK_END))
        file.seek(0)
        start = file.read(5)
        file.seek(0)
        if start == b"PAR1\x15":
            table = _read_parquet(file)
        elif start.startswith(b"\xff\xff\xff\xff"):
            batches = pa.ipc.open_stream(file)
            table = _read_batches(batches, batches.schema, "Arrow")
        elif start.startswith(b"PK\x03\x04"):
            table = read_xlsx(file, named)
        else:
            table = _read_text(file, named, encoding or _encoding_of(file.read()))
        yield replace(table, path=path, format=table.format + ", gzipped" * is_zipped)


def _encoding_of(content: bytes) -> str:
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1)["encoding"]
    if found is None:
        raise StudioError(f"it is not text. {SAVE_AGAIN} If it is text, give --encoding utf-8.")
    if found.lower().startswith(("ascii", "utf")):
        return found
    # One stray byte makes every detector rule out UTF-8, which would garble all the other accents.
    valid = content.decode(errors="ignore").encode()
    accents = len(valid.translate(None, bytes(range(128))))
    return "utf-8" if accents > len(content) - len(valid) else found


def _read_text(file: IO[bytes], named: Collection[str], encoding: str) -> Table:
    file.seek(0)
    try:
        codec = codecs.lookup(encoding).name
        # Bytes that do not decode become half characters, so that only their rows are refused.
        stream = io.TextIOWrapper(file, codec, errors="surrogateescape", newline="")
    except LookupError:
        raise StudioError(
            f"{quote(encoding)} is not an encoding. Give --encoding one such as windows-1252."
        ) from None
    lines = _lines(stream)
    top = list(islice(lines, 50))
    filled = [line for line in top if line.strip() and not line.startswith(_COMMENT)]
    start = "".join(line[:10_000] for line in filled[:3]).lstrip()
    if _DOCUMENT.match(start):
        raise StudioError(f"it is a document or a link, and not data. {SAVE_AGAIN}")
    if not _JSON.search(start):
        table = read_csv(top, lines, named)
    elif not start.startswith("[") and any(map(_is_one_object, filled[:2])):
        table = Table(_json_lines(chain(top, lines)), "JSON Lines")
    else:
        table = Table(_json_values("".join(top) + stream.read()), "JSON")
    name = "UTF-8" if codec in ("ascii", "utf-8-sig") else codec.upper()
    name = name.replace("CP125", "Windows-125")
    return replace(table, format=f"{table.format}, {name}", encoding=name)


def _lines(stream: IO[str]) -> Iterator[str]:
    line = stream.readline(MAX_RECORD_CHARACTERS).removeprefix("\ufeff")
    while line:
        if len(line) >= MAX_RECORD_CHARACTERS:
            raise StudioError(
                f"a line is longer than {MAX_RECORD_CHARACTERS:,} characters. "
                "Save one row a line, as JSON Lines."
            )
        yield line
        line = stream.readline(MAX_RECORD_CHARACTERS)


def _unique_keys(pairs: list[tuple[str, object]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs) and any(record[key] != value for key, value in pairs):
        raise ValueError("a key appears twice with different values")
    return record


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda word: None if word == "NaN" else word,  # pandas' missing value.
    strict=False,
)
_BETWEEN_VALUES = re.compile(r"(?:[\s,\[\]]|(?:#|//|```).*)*+")


def _is_one_object(line: str) -> bool:
    return line.startswith("{") and line.rstrip(", \t\r\n").endswith("}")


def _json_lines(lines: Iterable[str]) -> Records:
    for number, line in enumerate(lines, 1):
        if (line := line.strip("\ufeff, \t\r\n")) and not line.startswith(_COMMENT):
            try:
                record = as_record(_DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                record = BadRow(_broken_json(error))
            yield f"line {number}", record


def _json_values(document: str) -> Records:
    """An array's items, or objects one after another. One at a time, they take little memory."""
    line, start, end, depth = 1, 0, 0, 0
    while gap := _BETWEEN_VALUES.match(document, end):
        line += document.count("\n", start, gap.end())
        depth += gap[0].count("[") - gap[0].count("]")
        if (start := gap.end()) == len(document) and not depth:
            return
        try:
            value, end = _DECODER.raw_decode(document, start)
            if depth > 1:
                raise ValueError("it holds lists in place of objects")
        except (ValueError, RecursionError) as error:
            place = f"line {getattr(error, 'lineno', line)}"
            raise StudioError(f"at {place}, {_broken_json(error)} Correct it.") from error
        yield f"line {line}", as_record(value)


def _broken_json(error: Exception) -> str:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return f"the JSON is cut short or broken ({getattr(error, 'msg', cause)})."


def as_record(value: object) -> Record | BadRow:
    if type(value) is str:
        return {"prompt": value}
    return value if isinstance(value, dict) else BadRow('it is no object such as {"prompt": "…"}.')


def _read_parquet(file: IO[bytes]) -> Table:
    import pyarrow.parquet as pq  # Slow to load, and seldom needed.

    parquet = pq.ParquetFile(file)
    row_groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    check_file_size(sum(group.total_byte_size for group in row_groups))
    # A repeated text is stored once, so the true size shows only as small batches are decoded.
    batches = parquet.iter_batches(batch_size=128, use_threads=False)
    return _read_batches(batches, parquet.schema_arrow, "Parquet")


def _read_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema, format: str) -> Table:
    if len(set(schema.names)) < len(schema.names):
        raise StudioError("two of its columns have the same name. Rename one of them.")
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    classes = class_names(info.get("features", {}))

    def records() -> Records:
        count = size = 0
        for batch in batches:
            check_file_size(size := size + batch.nbytes)
            for record in batch.to_pylist():
                count += 1
                yield f"row {count}", apply_notes(with_class_names(record, classes))

    return Table(records(), format + " with the class names of `datasets`" * bool(classes))


def class_names(features: Record) -> dict[str, dict[int, str]]:
    """What the numbers stand for in each column that `datasets` describes as a ClassLabel."""
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def with_class_names(record: Record, classes: dict[str, dict[int, str]]) -> Record:
    return record | {name: classes[name].get(record[name]) for name in classes if name in record}
