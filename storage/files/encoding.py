"""Work out which character encoding a file was saved in."""

import codecs
import re
from typing import IO

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Starts with UTF-16's mark, so it goes first.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_LATIN = ("cp1252", "mac_roman", "cp1250", "cp850")
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp950", "cp949"]


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark declares."""
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def guess_encoding(file: IO[bytes]) -> str:
    """The encoding of a file without a mark. It is judged from the first accent on, however late."""
    file.seek(0)
    start = file.read(4096)
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 16 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"

    file.seek(0)
    while chunk := file.read(1 << 20) + file.readline(1 << 20):
        if not chunk.isascii():
            return _legacy_encoding(chunk) if _is_mostly_invalid(chunk) else "utf-8"
    return "utf-8"


def encoding_name(encoding: str) -> str:
    if encoding.startswith("cp125"):
        return f"Windows-{encoding[2:]}"
    if encoding.startswith("utf"):
        return "-".join(encoding.upper().split("-")[:2])
    return {"mac_roman": "Mac Roman", "cp932": "Shift JIS"}.get(encoding, encoding.upper())


def _is_mostly_invalid(sample: bytes) -> bool:
    """A few stray bytes among good UTF-8 are damage, which is reported by row, and not another encoding."""
    text = sample.decode(errors="surrogateescape")
    invalid = len(re.findall("[\udc80-\udcff]", text))
    return invalid > len(re.findall("[^\x00-\x7f]", text)) - invalid


def _legacy_encoding(sample: bytes) -> str:
    # Statistical detectors misjudge a Western file with a handful of accents, so they get only other scripts.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    if sum(run for run in runs if run >= 3) > sum(runs) / 2:
        from charset_normalizer import from_bytes

        foreign = b"\n".join(line for line in sample.splitlines() if not line.isascii())
        if match := from_bytes(foreign, cp_isolation=_OTHER_SCRIPTS).best():
            return match.encoding
    return min(_LATIN, key=lambda encoding: _oddities(sample.decode(encoding, errors="replace")))


def _oddities(text: str) -> int:
    """Count what a wrong code page leaves behind: capitals and symbols inside words."""
    count = 0
    for match in re.finditer("[^\x00-\x7f]", text):
        before, character, after = (text[at : at + 1] for at in range(match.start() - 1, match.end() + 1))
        symbol = not character.isalpha() and character not in "’‘´“”–—…·\xa0\xad"
        count += (
            character == "\ufffd"
            or (before.islower() and (character.isupper() or character in "‚„"))
            or (before.isalpha() and after.isalpha() and symbol)
        )
    return count
