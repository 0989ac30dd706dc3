"""What a column's name says about its meaning, whatever its case, spacing and punctuation."""

import re
import unicodedata
from dataclasses import dataclass
from string import ascii_lowercase

_SURE = {
    "annotator": "annotator annotatorid annotatorname judge rater raterid labeler labeller labelerid "
    "labellerid participant participantid person evaluator reviewer respondent voter",
    "prompt": "prompt question instruction query prompttext questiontext userprompt",
    "system": "system systemprompt systemmessage",
    "responses": "responses answers completions candidates outputs options generations replies choices",
    "chosen": "chosen chosenresponse responsechosen chosenanswer chosentext textchosen accepted "
    "preferredresponse preferredoutput",
    "rejected": "rejected rejectedresponse responserejected rejectedanswer rejectedtext textrejected "
    "dispreferred nonpreferredoutput",
    "choice": "choice label winner preference preferred vote pick verdict better best selected selection "
    "decision judgment judgement",
    "chosen_index": "chosenindex",
    "winner_a": "winnermodela winnera",
    "winner_b": "winnermodelb winnerb",
    "winner_tie": "winnertie",
    "group": "group groupid",
    "comment": "comment comments",
}

# These often mean something else, so they count only when no column above claims the field.
_UNSURE = {
    "annotator": "worker workerid user userid username prolificpid",
    "prompt": "input text context messages conversation conversations turns prompts questions instructions",
    "response_a": "response answer completion output",
}

_STEM = "(?:model)?(?:response|resp|answer|output|completion|option|candidate|text|reply|generation|summary"
_STEM += "|argument|conversation|messages)"
_SIDES = {"left": "a", "right": "b", "first": "a", "second": "b"}
_MARK = rf"({'|'.join(_SIDES)}|[a-z]|\d{{1,4}})"
_RESPONSE = re.compile(rf"{_STEM}{_MARK}|(?:model)?{_MARK}{_STEM}|(left|right|[a-d])")


@dataclass(frozen=True, slots=True)
class Claim:
    field: str
    sure: bool = True
    number: int | None = None  # For a numbered response column, whose field depends on where counting starts.


_CLAIMS = {
    name: Claim(field, sure)
    for sure, synonyms in ((True, _SURE), (False, _UNSURE))
    for field, names in synonyms.items()
    for name in names.split()
}


def compact(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def response_field(position: int) -> str:
    return f"response_{ascii_lowercase[position] if position < 26 else position + 1}"


def response_position(field: str) -> int | None:
    match = re.fullmatch(r"response_(?:([a-z])|([1-9]\d{0,3}))", field)
    if match is None:
        return None
    return ascii_lowercase.index(match[1]) if match[1] else int(match[2]) - 1


def claim(column: str) -> Claim | None:
    """The field that a column's name points to. A remark in brackets, as in "Choice (A/B)", is allowed."""
    return _claim(column) or _claim(re.sub(r"\([^(]*\)\s*$", "", column))


def _claim(column: str) -> Claim | None:
    name = compact(column)
    if name in _CLAIMS:
        return _CLAIMS[name]
    match = _RESPONSE.fullmatch(name)
    if match is None:
        return None
    mark = match[1] or match[2] or match[3]
    if mark.isdigit():
        return Claim(response_field(max(int(mark) - 1, 0)), number=int(mark))
    if len(mark) == 1 and mark > "h" and not re.search(rf"(?<![a-z]){mark}(?![a-z])", column.casefold()):
        return None  # "texts" is a plural, not response S.
    return Claim(f"response_{_SIDES.get(mark, mark)}", sure=not match[3])
