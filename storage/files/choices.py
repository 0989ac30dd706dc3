"""What the value in a choice column means. A value that could mean two things is refused."""

import re
import shlex
from collections.abc import Mapping, Sequence
from string import ascii_lowercase

from fast_core.data import Choice
from fast_core.errors import StudioError
from storage.files.names import claim, compact
from storage.files.table import BadRow, quote

Label = tuple[Choice | None, int | None]
UNLABELLED: Label = (None, None)

_MEANINGS: dict[Label, str] = {
    ("pick", 0): "left first",
    ("pick", 1): "right second",
    # Chatbot Arena counts its "tie (bothbad)" as a tie.
    ("tie", None): "tie tied draw equal same both bothgood tiebothbad tiebothgood nopreference",
    ("both_bad", None): "bothbad botharebad neither",
    ("skip", None): "skip skipped",
}
_WORDS = {word: label for label, words in _MEANINGS.items() for word in words.split()}
_LETTER = re.compile(
    r"(?:model|response|answer|output|option|assistant)([a-z])|([a-z])(?:isbetter|better|wins)|([a-h])"
)
_CODE = re.compile(r"[+-]?\d+([.,]\d+)?|true|false|yes|no")
_MISSING = ("", "na", "nan", "null", "none")


def word_label(value: str) -> Label | None:
    """The meaning of a value that needs no context, such as "A", "model_b" or "Tie"."""
    word = compact(value)
    if re.search("[<>?!~-]", value.strip()[:1] + value.strip()[-1:]):
        return None  # "A?" and "-a" say something other than "A".
    if match := _LETTER.fullmatch(word):
        return "pick", ascii_lowercase.index(match[1] or match[2] or match[3])
    return _WORDS.get(word)


def choice_key(value: str) -> str:
    """A value without its case, padding, or the ".0" that pandas adds to whole numbers."""
    return re.sub(r"(?<=\d)[.,]0+$", "", value.strip().casefold())


class Choices:
    def __init__(self, given: Mapping[str, str], response_columns: Sequence[str]) -> None:
        self._known: dict[str, Label] = {"": UNLABELLED}
        claims = [claim(column) for column in response_columns]
        from_one = [found and found.number for found in claims] == list(range(1, len(claims) + 1))
        for at, column in enumerate(response_columns):
            self._known[choice_key(column)] = ("pick", at)
            if from_one:
                self._known[str(at + 1)] = ("pick", at)
        self._known |= {choice_key(value): _meaning(value, meaning) for value, meaning in given.items()}
        self._seen: dict[str, Label] = {}

    def label(self, value: str, responses: Sequence[str]) -> Label:
        if value in self._seen:
            return self._seen[value]
        key = choice_key(value)
        label = self._known.get(key) or self._by_column_name(key) or word_label(key)
        if label:
            self._seen[value] = label
            return label
        if _CODE.fullmatch(key):
            raise StudioError(_ambiguous(key))
        if responses.count(value) == 1 and compact(value) not in _MISSING:
            return "pick", responses.index(value)
        raise BadRow(
            f"the choice {quote(value)} is not a, b, tie, both_bad or skip. "
            f"Say what it means, as in --choice {shlex.quote(value.strip()[:40] + '=a')}."
        )

    def _by_column_name(self, key: str) -> Label | None:
        """Let "Response 2" name the column `response_2`."""
        if not key[0].isalpha():
            return None
        return next((label for name, label in self._known.items() if compact(name) == compact(key)), None)


def _meaning(value: str, meaning: str) -> Label:
    word = meaning.strip().lower()
    if not word:
        return UNLABELLED
    label = word_label(f"response {word}" if len(word) == 1 else word)
    if label is None:
        raise StudioError(
            f"--choice {value}={meaning} has no meaning. After the = goes a response's letter (a, b, c...), "
            "tie, both_bad, skip, or nothing for an unlabelled row."
        )
    return label


def _ambiguous(key: str) -> str:
    pairs = (("0", "1"), ("1", "2"), ("true", "false"), ("yes", "no"))
    pair = next((pair for pair in pairs if key in pair), None)
    if pair is None:
        return f"the choice {key} could mean either response. Say which, as in --choice={key}=a."
    first, second = pair
    return (
        f"the choices {first} and {second} could each mean either response. "
        f"Say which, as in --choice {first}=a --choice {second}=b."
    )
