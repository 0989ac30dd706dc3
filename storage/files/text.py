"""A file as text that can be read from the top any number of times, with its line endings untouched."""

import io
import re
from collections.abc import Iterator
from typing import IO

from fast_core.errors import StudioError
from storage.files import limits
from storage.files.encoding import encoding_name, guess_encoding, marked_encoding

_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


class Text:
    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        marked = marked_encoding(file.read(4))
        encoding = marked or guess_encoding(file)
        # Undecodable bytes become surrogates, so that the row holding them is refused and not the whole file.
        errors = "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        self._stream = io.TextIOWrapper(file, encoding, errors, newline="")
        self.encoding = encoding_name(encoding)
        # Data pasted from a chat comes inside a Markdown fence, whose lines are read as blank.
        self.start, self._fenced = re.subn(r"\A```\w*(?=[\r\n])", "", self.rewind().read(1 << 17))
        if not self.start.strip():
            raise StudioError("it is empty. Check that it was saved in full.")
        if not marked and len(_CONTROL.findall(self.start)) > len(self.start) / 40:
            raise StudioError("it is not text, Parquet or xlsx. Save the data as CSV or JSON Lines.")

    def rewind(self) -> IO[str]:
        self._stream.seek(0)
        return self._stream

    def lines(self) -> Iterator[str]:
        stream, limit = self.rewind(), limits.RECORD_CHARACTERS
        number = 0
        while line := stream.readline(limit):
            number += 1
            if len(line) == limit:
                raise StudioError(
                    f"line {number} is longer than {limit:,} characters. Save one row a line, as JSON Lines."
                )
            if self._fenced and line.startswith("```") and (number == 1 or self._at_end()):
                yield "\n"
            elif line != "\x1a":  # The end-of-file mark that Windows' `copy` appends.
                yield line

    def _at_end(self) -> bool:
        position = self._stream.tell()
        rest = self._stream.read(100)
        self._stream.seek(position)
        return not rest.strip()
