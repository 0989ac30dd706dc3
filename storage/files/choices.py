"""What the value in a choice column means. A value that could mean two things is refused.

Labels in a column that is not being read are refused too, so that none is lost silently.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from string import ascii_lowercase

from fast_core.data import Choice, Row
from fast_core.errors import StudioError
from storage.files.columns import Layout, claim, column_option, compact
from storage.files.table import BadRow, Record, is_blank, quote

Label = tuple[Choice | None, int | None]  # The choice and, for a pick, the response's position.
UNLABELLED: Label = (None, None)

_WORDS: dict[Label, list[str]] = {
    ("pick", 0): ["left", "first"],
    ("pick", 1): ["right", "second"],
    ("tie", None): [
        "tie",
        "tied",
        "draw",
        "equal",
        "same",
        "both",
        "bothgood",
        "tiebothbad",  # Chatbot Arena counts its "tie (bothbad)" as a tie.
        "tiebothgood",
        "nopreference",
    ],
    ("both_bad", None): ["bothbad", "botharebad", "neither"],
    ("skip", None): ["skip", "skipped"],
}
_LETTER = re.compile(
    r"(?:model|response|answer|output|option|assistant)([a-z])"
    r"|([a-z])(?:isbetter|better|wins)"
    r"|([a-h])"
)
_AMBIGUOUS_CODE = re.compile(r"[+-]?\d+([.,]\d+)?|true|false|yes|no")
_MISSING = ("", "na", "nan", "null", "none")


def word_label(value: str) -> Label | None:
    """The meaning of a value that needs no context, such as "A", "model_b" or "Tie"."""
    word = compact(value)
    ends = value.strip()[:1] + value.strip()[-1:]
    if re.search("[<>?!~-]", ends):
        return None  # "A?" and "-a" say something other than "A".
    if match := _LETTER.fullmatch(word):
        return "pick", ascii_lowercase.index(match[1] or match[2] or match[3])
    return next((label for label, words in _WORDS.items() if word in words), None)


def choice_key(value: str) -> str:
    """A value without its case, padding, or the ".0" that pandas adds to whole numbers."""
    return re.sub(r"(?<=\d)[.,]0+$", "", value.strip().casefold())


class ChoiceReader:
    """Reads one file's choice column. `meanings` holds what the user said that values mean."""

    def __init__(self, meanings: Mapping[str, str], response_columns: Sequence[str]) -> None:
        self._by_key: dict[str, Label] = {"": UNLABELLED}
        numbers = [claimed.number if claimed else None for claimed in map(claim, response_columns)]
        numbered_from_one = numbers == list(range(1, len(numbers) + 1))
        for position, column in enumerate(response_columns):
            self._by_key[choice_key(column)] = ("pick", position)
            if numbered_from_one:
                self._by_key[str(position + 1)] = ("pick", position)
        for value, meaning in meanings.items():
            self._by_key[choice_key(value)] = _parse_meaning(value, meaning)
        self._cache: dict[str, Label] = {}

    def label(self, value: str, responses: Sequence[str]) -> Label:
        if value in self._cache:
            return self._cache[value]
        key = choice_key(value)
        label = self._by_key.get(key) or self._by_column_name(key) or word_label(key)
        if label:
            self._cache[value] = label
            return label
        if _AMBIGUOUS_CODE.fullmatch(key):
            raise StudioError(_explain_ambiguity(key))
        if responses.count(value) == 1 and compact(value) not in _MISSING:
            return "pick", responses.index(value)
        raise BadRow(
            f"the choice {quote(value)} is not a, b, tie, both_bad or skip. "
            f"Say what it means, as in --choice {shlex.quote(value.strip()[:40] + '=a')}."
        )

    def _by_column_name(self, key: str) -> Label | None:
        """Let "Response 2" name the column `response_2`."""
        if key[0].isalpha():
            for name, label in self._by_key.items():
                if compact(name) == compact(key):
                    return label
        return None


def _parse_meaning(value: str, meaning: str) -> Label:
    word = meaning.strip().lower()
    if not word:
        return UNLABELLED
    label = word_label(f"response {word}" if len(word) == 1 else word)
    if label is None:
        raise StudioError(
            f"--choice {value}={meaning} has no meaning. After the = goes a response's letter "
            "(a, b, c...), tie, both_bad, skip, or nothing for an unlabelled row."
        )
    return label


def _explain_ambiguity(key: str) -> str:
    for first, second in (("0", "1"), ("1", "2"), ("true", "false"), ("yes", "no")):
        if key in (first, second):
            return (
                f"the choices {first} and {second} could each mean either response. "
                f"Say which, as in --choice {first}=a --choice {second}=b."
            )
    return f"the choice {key} could mean either response. Say which, as in --choice={key}=a."


# Labels in columns that are not being read

_LABEL_WORD = re.compile(
    r"\b(label(s|ed|led)?|choices?|chosen?|win(s|ner)?|won|pref(s|er\w*)?|vot(es?|ed)|pick(ed)?"
    r"|better|best|verdict|ratings?|rank(s|ings?)?|scores?|decision|select(ed|ion)|judge?ments?"
    r"|annotations?|favou?rite)\b"
)
_EXPORT_EXTRAS = ("reason", "seconds", "labelled_at", "simulated", "worker_id")
_VALUES_KEPT = 12


def suggests_labels(name: str) -> bool:
    """Whether a name has a word such as "vote" or "rank" in it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\d_]", " ", name).casefold()
    return bool(_LABEL_WORD.search(words)) and "labelled at" not in words


class UnreadColumns:
    """Keeps a few values of each unread column, to judge at the end whether it held labels."""

    def __init__(
        self, header: Sequence[str], layout: Layout, corrections: Mapping[str, str]
    ) -> None:
        self._choice_column = layout.columns.get("choice", "")
        self._values: dict[str, set[str]] = {}
        # Someone who has named the choice column, or switched it off, has settled the matter.
        if "choice" in corrections or layout.ignored & {"chosen", "chosen_index", "winner_a"}:
            return
        used = {*layout.columns.values(), *_EXPORT_EXTRAS}
        self._values = {name: set() for name in header if name not in used}

    def see(self, record: Record) -> None:
        for name, values in self._values.items():
            if len(values) < _VALUES_KEPT and not is_blank(value := record.get(name)):
                values.add(str(value)[:40])

    def refuse_labels(self, rows: Sequence[Row]) -> None:
        filled = {name: values for name, values in self._values.items() if values}
        labelled = any(row.choice for row in rows)
        compared = any(len(row.responses) > 1 for row in rows)
        # Two unrecognised columns beside the labels may well be the responses.
        maybe_compared = compared or len(filled) > 2
        for name, values in filled.items():
            by_name = suggests_labels(name)
            by_values = sum(word_label(value) is not None for value in values) > len(values) / 2
            suspect = (by_name and compared) or (by_values and maybe_compared)
            if (by_name and by_values) or (suspect and not labelled):
                examples = ", ".join(map(quote, sorted(values)[:3]))
                raise StudioError(
                    f"the column {quote(name)} looks like labels ({examples}) "
                    f"but would not be read. Read it with {column_option('choice', name)}, "
                    f"or leave it out with {column_option('choice', self._choice_column)}."
                )
