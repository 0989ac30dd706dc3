"""What a choice, a ranking or a set of scores says. One that could mean two things is refused."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import Any

from fast_core.data import Choice, Columns
from fast_core.errors import StudioError
from storage.files.columns import RESPONSE, Layout, field_of, own_name, response_columns
from storage.files.conversations import as_id, as_text, parsed
from storage.files.table import BadRow, Table, compact, quote

Label = tuple[Choice | None, int | None]  # The choice and, for a pick, the response's position.
Score = float | None
UNLABELLED: Label = (None, None)
TRUE = ("1", "true", "yes", "x")
FALSE = ("0", "false", "no", "")
CODE = re.compile(r"[+-]?\d+([.,]\d+)?|true|false|yes|no")  # It could stand for either response.
THUMB = re.compile(r"(?:thumbs?.?)?(?:(up|liked?|👍.?)|down|disliked?|👎.?)")
_SIDE = f"(?:model|assistant|{RESPONSE})"
_WORDS: dict[str, Label] = {
    "left|first": ("pick", 0),
    "right|second": ("pick", 1),
    # Chatbot Arena counts its "tie (bothbad)" as a tie.
    "tied?|draw|equal|same|both(good)?|tieboth(bad|good)|nopreference": ("tie", None),
    "both(are)?bad|neither": ("both_bad", None),
    "skip(ped)?": ("skip", None),
}


def choice_key(value: object) -> str:
    return as_id(value).casefold()


def unwrapped(value: object) -> Any:
    """The one value inside lists or objects such as ["a"] and {"selected": "a"}."""
    inside = parsed(value)
    if isinstance(inside, list) and len(inside) < 2:
        return unwrapped(inside[0]) if inside else ""
    if isinstance(inside, dict) and list(inside) in (["selected"], ["selection"], ["choices"]):
        return unwrapped(*inside.values())
    return value


def word_label(value: str) -> Label | None:
    """The meaning of a value that needs no context, such as "A", "model_b" or "Tie"."""
    if len(value) > 40 or re.search(r"\A\s*[<>?!~-]|[<>?!~-]\s*\Z", value):  # "A?" is not "A".
        return None
    word = compact(value)
    if letter := re.fullmatch(f"{_SIDE}([a-rt-z])|([a-h])(?:isbetter|better|wins)?", word):
        return "pick", ascii_lowercase.index(letter[1] or letter[2])
    return next((label for words, label in _WORDS.items() if re.fullmatch(words, word)), None)


class ChoiceReader:
    """Reads one table's choices."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._seen = table.values(layout.get("choice", ""))
        self._meanings = {
            choice_key(value): _meaning(table.choices[value]) for value in table.choices
        }
        columns = response_columns(layout)
        self._names = {compact(own_name(name)): at for at, name in enumerate(columns)}
        fields = list(map(field_of, columns))
        self._numbers: dict[str, Label] = {}
        if fields == [f"response_{at + 1}" for at in range(len(fields))]:
            self._numbers = {str(at + 1): ("pick", at) for at in range(len(fields))}
        if any(self._meanings.get(key, label) != label for key, label in self._numbers.items()):
            self._numbers = {}  # If 1 is said to mean the second response, then 2 does not.
        coded = [label for key, label in self._meanings.items() if CODE.fullmatch(key)]
        self._is_scale = len(set(coded)) < len(coded)
        self._cache: dict[str, Label | None] = {"": UNLABELLED}

    def label(self, cell: object, responses: Sequence[str], about: Sequence[Columns]) -> Label:
        """`about` holds what else the row says of each response, such as its model."""
        if type(cell) is str and (label := self._cache.get(cell)):
            return label
        value = as_text(cell if cell in responses else unwrapped(cell))
        key = choice_key(value)
        if label := self._fixed_label(value):
            return label
        if CODE.fullmatch(key):
            raise StudioError(self._about_codes(key))
        # A model's name means another side in each row, whatever the user has said of it.
        sides = [
            at for at, one in enumerate(about) if key in map(str.casefold, map(str, one.values()))
        ]
        if len(sides) > 1:
            raise BadRow(f"the choice {quote(value)} names the model of more than one response.")
        if sides:
            return "pick", sides[0]
        if label := self._meanings.get(key) or self._numbered(key):
            return label
        if responses.count(value) == 1 and compact(value) not in ("na", "nan", "null", "none"):
            return "pick", responses.index(value)
        raise BadRow(
            f"the choice {quote(value)} is not a, b, tie, both_bad or skip, nor a model in that "
            f"row's model_a or model_b. If it means one of those five in every row, say which "
            f"with --choice {shlex.quote(value.strip()[:100] + '=MEANING')}."
        )

    def position(self, value: object) -> int | None:
        """The response that a value names by its letter, its number or its column."""
        return (self._fixed_label(as_text(value)) or self._numbered(as_text(value)) or UNLABELLED)[
            1
        ]

    def is_word(self, value: object) -> bool:
        """Whether a value is a label that no code or name stands between."""
        text = str(unwrapped(value))
        return not CODE.fullmatch(choice_key(text)) and bool(
            self._fixed_label(text) or self._numbered(text)
        )

    def is_strength(self, cell: object) -> bool:
        """Whether a number says more than its pick does, as 1.8, or -2 on a longer scale."""
        if not str(cell)[-1:].isdigit():
            return False
        key = choice_key(cell)
        return bool(re.fullmatch(r"1[.,]\d+", key)) or (self._is_scale and key in self._meanings)

    def _fixed_label(self, value: str) -> Label | None:
        """The meaning of a value that is the same in every row."""
        if value not in self._cache:
            key = choice_key(value)
            label = self._numbers.get(key) or word_label(key) if key else UNLABELLED
            if key[:1].isalpha() and compact(key) in self._names:
                label = "pick", self._names[compact(key)]
            elif len(self._numbers) == 2 and re.fullmatch(r"1[.,]\d+", key):  # As in AlpacaEval.
                lead = float(key.replace(",", ".")) - 1.5
                label = ("pick", int(lead > 0)) if lead else ("tie", None)
            self._cache[value] = (
                self._meanings.get(key, label) if label or CODE.fullmatch(key) else None
            )
        return self._cache[value]

    def _numbered(self, value: str) -> Label | None:
        number = re.fullmatch(rf"{_SIDE}(\d+)", compact(value))
        return self._numbers.get(number[1]) if number else None

    def _about_codes(self, key: str) -> str:
        keys = {key, *(choice_key(str(unwrapped(value))) for value in self._seen)}
        codes = sorted(filter(CODE.fullmatch, keys))[:12]
        ways = [dict.fromkeys(codes, "MEANING")]
        if set(codes) <= {"0", "1", "2"} and "2" in codes:
            ways = [{"1": "a", "2": "b", "0": "tie"}, {"0": "a", "1": "b", "2": "tie"}]
        elif set(codes) <= {"0", "1"}:
            ways = [{"0": "a", "1": "b"}, {"1": "a", "0": "b"}]
        flags = [
            " ".join(f"--choice{'=' if code[0] == '-' else ' '}{code}={way[code]}" for code in way)
            for way in ways
        ]
        return (
            f"the choices {' and '.join(codes)} could mean either response. Say what each means "
            f"(a, b, tie, both_bad or skip), with {' or else '.join(flags)}."
        )


def _meaning(meaning: str) -> Label:
    word = meaning.strip().lower()
    if label := word_label(f"response {word}" if len(word) == 1 else word) if word else UNLABELLED:
        return label
    raise StudioError(
        f"{quote(meaning)} is no meaning for --choice. Give a response's letter (a, b, c…), tie, "
        "both_bad, skip, or nothing for a row without a label."
    )


def as_score(value: object, name: str = "") -> Score:
    """A score, of which more is better. If its name says that it is a rank, less is."""
    return _score(as_text(value), name)


@lru_cache(maxsize=1024)  # A file has few distinct scores.
def _score(value: str, name: str) -> Score:
    text = choice_key(value)
    if text in ("", "na", "n/a", "nan", "null", "none"):
        return None
    if thumb := THUMB.fullmatch(text):
        return 1.0 if thumb[1] else -1.0
    if not CODE.fullmatch(text) and not re.fullmatch(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", text):
        raise BadRow(f"the score {quote(value)} is not a number.")
    score = float(text in TRUE) if text.isalpha() else float(text.replace(",", "."))
    if not math.isfinite(score):
        raise BadRow(f"the score {quote(value)} is too large.")
    return -score if "rank" in compact(name) else score


def as_ranks(ranking: object, count: int, choices: ChoiceReader) -> list[int | None]:
    """Each response's rank, from "B > A = C" or from a list of the responses, best first."""
    items = parsed(ranking)
    if not isinstance(items, list):
        steps = [step.split("=") for step in as_text(items).split(">")]
        items = [{"value": name, "rank": at} for at, step in enumerate(steps, 1) for name in step]
    elif all(str(item).isdecimal() for item in items):
        numbers = list(map(int, items))
        lowest = min(numbers)
        if len(set(numbers)) == len(numbers) and numbers.index(lowest) != numbers[0] - lowest:
            raise BadRow(
                f"its ranking {numbers} could be each response's rank, or the responses in order. "
                "Call the column `ranks` for the first, or write letters for the second."
            )
        return list(numbers)
    ranks: list[int | None] = [None] * count
    for place, item in enumerate(items, 1):
        name, rank = (
            (item.get("value"), item.get("rank")) if isinstance(item, dict) else (item, place)
        )
        if (position := choices.position(name)) is None or position >= count:
            raise BadRow(f"its ranking has {quote(name)}, which names none of its responses.")
        ranks[position] = rank
    return ranks


def verdicts(scores: Sequence[Score]) -> Iterator[tuple[Sequence[int], Label]]:
    """Turn one person's scores into labels, each with the positions of the responses it is about.

    The highest is picked over the rest. Several that share it tie, and each is picked over the
    rest. A response with no score is in no label.
    """
    scored = {position: score for position, score in enumerate(scores) if score is not None}
    if len(scored) < max(len(scores), 2):
        yield range(len(scores)), UNLABELLED
    highest = max(scored.values(), default=math.nan)
    best = [position for position, score in scored.items() if score == highest]
    rest = [position for position, score in scored.items() if score != highest]
    if len(best) > 1:
        yield best, ("tie", None)
    for winner in best if rest else ():
        positions = sorted([winner, *rest])
        yield positions, ("pick", positions.index(winner))
