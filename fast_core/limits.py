"""The limits on what names a person or is said by one. They hold in a browser and in a file."""

import unicodedata

MAX_NAME = 60
MAX_WORKER_ID = 128
MAX_COMMENT = 2_000
# Unicode calls these letters and symbols, but they are drawn as empty space.
_FILLERS = "\u115f\u1160\u3164\uffa0\u2800"


def is_blank(text: str) -> bool:
    """Whether nothing of a text can be seen: it has no letter, digit, punctuation or symbol."""
    return not any(
        unicodedata.category(character)[0] in "LNPS" and character not in _FILLERS
        for character in text
    )
