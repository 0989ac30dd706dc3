"""Open a file as a table. The format comes from the content; the name is never consulted."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from fast_core.errors import StudioError
from storage.files import limits
from storage.files.json_text import looks_like_json, read_json
from storage.files.spreadsheets import read_delimited
from storage.files.table import Table
from storage.files.text import Text

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    rb"%PDF-": "a PDF",
    rb"\{\\rtf": "rich text",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed with something other than gzip",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html)": "HTML or XML",
    rb"version https://git-lfs": "a Git LFS pointer, not the data itself",
}


@contextmanager
def open_table(path: Path, named: Collection[str] = ()) -> Iterator[Table]:
    """`named` holds column names that the user gave, which help to find the header."""
    if path.is_dir():
        raise StudioError("it is a folder. Give one of the files in it.")
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():
            file = _spool(file, stack)
        zipped = _start(file).startswith(b"\x1f\x8b")
        if zipped:
            file = _gunzip(file, stack)
        limits.check_file_size(file.seek(0, 2))
        table = _read(file, named)
        yield replace(table, format=f"{table.format}, gzipped") if zipped else table


def _read(file: IO[bytes], named: Collection[str]) -> Table:
    start = _start(file)
    if start.startswith(b"PAR1\x15"):
        from storage.files.parquet import read_parquet

        return read_parquet(file)
    if start.startswith(b"PK\x03\x04"):
        from storage.files.xlsx import read_xlsx

        return read_xlsx(file, named)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise StudioError(f"it is {kind}. Save the data as CSV, JSON Lines, Parquet or xlsx.")
    text = Text(file)
    return read_json(text) if looks_like_json(text.start) else read_delimited(text, named)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(256)
    file.seek(0)
    return start


def _gunzip(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    try:
        return _spool(gzip.GzipFile(fileobj=file), stack)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise StudioError("its gzip data is cut short or damaged. Copy or download it again.") from error


def _spool(stream: IO[bytes] | gzip.GzipFile, stack: ExitStack) -> IO[bytes]:
    """A copy on disk, because every format is read more than once or out of order."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while chunk := stream.read(1 << 20):
        limits.check_file_size(copy.tell() + len(chunk))
        copy.write(chunk)
    return copy
