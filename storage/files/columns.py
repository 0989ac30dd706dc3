"""The column names that a plain table is read by. Case, spaces and punctuation do not matter."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from string import ascii_lowercase

from fast_core.errors import StudioError
from storage.files.table import MAX_RESPONSES, Record, Table, compact, quote

KEPT_PREFIX = "kept."  # A column whose name starts so is kept, and never read.
RESPONSE = (
    "(?:response|resp|answer|output|completion|option|candidate|text|reply|generation|summary"
    "|argument|conversation|messages)"
)
PERSON = "(annotator|judge|rater|participant|person|labell?er|evaluator|reviewer|respondent|voter)"
# For each field, patterns in order of precedence. A later one counts only if no column has an
# earlier one.
NAMES = {
    "annotator": (
        f"{PERSON}(id)?",
        "(worker|user)(id|name)?|prolificpid",
        f"{PERSON}(name|email|index)|(completed|annotated|labell?ed|rated)by",
        "(your|full)?name|email(address)?",
    ),
    "prompt": (
        "prompt|question|instruction|query|(prompt|question)text|userprompt",
        "input|text|context|messages|conversations?|turns|prompts|questions|instructions",
    ),
    "system": ("system(prompt|message)?",),
    "input": (),
    "history": ("(chat|conversation)?history|previous(turns|messages)", "context"),
    "responses": ("responses|answers|completions|candidates|outputs|options|generations|choices",),
    "chosen": (f"(chosen|accepted|preferred){RESPONSE}?|{RESPONSE}chosen",),
    "rejected": (f"(rejected|dispreferred|nonpreferred){RESPONSE}?|{RESPONSE}rejected",),
    "choice": (
        "choice|label|winner|preference|vote|pick|verdict|better|best|select(ed|ion)|decision"
        "|judge?ment",
    ),
    "chosen_index": ("chosenindex",),
    "winner_a": ("winner(model)?a",),
    "winner_b": ("winner(model)?b",),
    "winner_tie": ("winnertie",),
    "ranking": ("rankings?",),
    "score": (),
    "turn": ("turn",),
    "status": ("(assignment)?status", "(is|was)?(cancell?ed|withdrawn|discarded)"),
    "group": ("group(id)?",),
    "comment": ("comments?",),
    "private": ("private",),
    "id": (),
}
FIELDS = (*list(NAMES)[:5], *(f"response_{side}" for side in "abcd"), *list(NAMES)[5:])
LABEL_FIELDS = frozenset({"choice", "chosen", "chosen_index", "winner_a", "ranking"})
_SIDES = {"left": "a", "right": "b", "first": "a", "second": "b"}
_MARK = r"(left|right|first|second|[a-h]|\d{1,4})"
# A response's column has a word and a mark, as "Answer 1", else a mark alone, else a word alone.
_RESPONSE_NAMES = (
    f"(?:model)?(?:{RESPONSE}{_MARK}|{_MARK}{RESPONSE})|response([i-rt-z])",
    "(left|right|[a-d])",
    "(?:model)?(?:response|answer|completion|output)",
)
Layout = dict[str, str]  # The column of each field.


def own_name(column: str) -> str:
    """A name without what Mechanical Turk puts before it, or a remark in brackets after it."""
    return re.sub(r"(?i)\A(input|answer)\.(?=\w)|\([^(]*\)\Z", "", column.strip())


@lru_cache(maxsize=4096)
def _claims(column: str) -> list[tuple[str, int]]:
    """Each field that a name points to, with its precedence. A number stays as it is written."""
    name = compact(own_name(column))
    claims = [
        (field, rank)
        for field, patterns in NAMES.items()
        for rank, pattern in enumerate(patterns)
        if re.fullmatch(pattern, name)
    ]
    for rank, pattern in enumerate(_RESPONSE_NAMES):
        if match := re.fullmatch(pattern, name):
            mark = next(filter(None, match.groups()), "a")
            claims.append((f"response_{_SIDES.get(mark, mark)}", rank))
    return claims


def field_of(column: str) -> str:
    return next((field for field, _ in _claims(column)), "")


def response_field(position: int) -> str:
    return f"response_{ascii_lowercase[position] if position < 26 else position + 1}"


def check_field(field: str) -> str:
    """The field that the user named, in its usual spelling."""
    name = field.strip().lower()
    if number := re.fullmatch(r"response_([1-9]\d{0,3})", name):
        return response_field(int(number[1]) - 1)
    if name not in FIELDS and not re.fullmatch("response_[a-z]", name):
        raise StudioError(f"--column has no field {quote(field)}. It has {', '.join(FIELDS)}.")
    return name


def find_layout(table: Table) -> Layout:
    """The columns that were named for fields, and for the other fields those that NAMES finds."""
    named = {field: table.column(name) if name else "" for field, name in table.columns.items()}
    first = _first_number(table.header)
    claims: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for column in table.header:
        for field, rank in _claims(column) if column not in named.values() else ():
            if (mark := field.removeprefix("response_")).isdecimal():
                field = response_field(int(mark) - first)
            claims[field][rank].append(column)
    ranks = {field: min(by_rank) for field, by_rank in claims.items() if field not in named}
    ranks |= {field: 0 for field, column in named.items() if column}
    lists = ranks.keys() & {"responses", "rejected"}
    best = 0 if lists else ranks.get("response_a", 0)

    layout = {field: column for field, column in named.items() if column}
    for field in (one for one in (*FIELDS, *ranks) if one in ranks and one not in named):
        found = [name for name in claims[field][ranks[field]] if name not in layout.values()]
        if not found or (field.startswith("response_") and ranks[field] > best):
            continue
        if len(found) > 1:
            raise StudioError(
                f"the columns {listed(found)} could each be the {field}. Say which, with "
                f"{' or '.join(column_flag(field, name) for name in found)}."
            )
        layout[field] = found[0]
        if field == "prompt" and compact(own_name(found[0])) == "instruction":
            texts = [
                name for name in table.header if compact(own_name(name)) in ("input", "context")
            ]
            if (
                texts
                and not named.keys() & {"input", "history"}
                and not table.holds(texts[0], list)
            ):
                layout["input"] = texts[0]

    if "chosen" in layout and "rejected" not in layout and "chosen" not in named:
        column = layout.pop("chosen")  # Beside the responses, it says which one was chosen.
        if layout.keys() & {"response_b", "responses"} and "choice" not in named:
            layout.setdefault("choice", column)
    if ranks.get("annotator") == len(NAMES["annotator"]) - 1:
        names = list(map(str, table.values(layout["annotator"])))
        if len(set(names)) == len(names) > 3:  # A name that never recurs may be the row's own.
            del layout["annotator"]
    return layout


def response_columns(layout: Layout) -> list[str]:
    count = sum(field.startswith("response_") for field in layout)
    return [layout[field] for field in map(response_field, range(count)) if field in layout]


def check_layout(layout: Layout, table: Table) -> None:
    for field, column in table.columns.items():
        if column and field not in layout and field != "score":  # A score may be inside a response.
            raise StudioError(f"it has no column {quote(column)}. It has {all_columns(table)}.")
    count = sum(field.startswith("response_") for field in layout)
    if count > MAX_RESPONSES:
        raise StudioError(f"it has {count} response columns, and the limit is {MAX_RESPONSES}.")
    needed = list(map(response_field, range(count)))
    if not layout.keys() & {"chosen", "response_b", "responses"}:
        needed.insert(0, "prompt")
    for pair in ({"chosen", "rejected"}, {"winner_a", "winner_b"}):
        needed += pair if pair & layout.keys() else ()
    if missing := [field for field in needed if field not in layout]:
        raise StudioError(no_column(missing, table))
    for column, times in Counter(response_columns(layout)).most_common(1):
        if times > 1:
            raise StudioError(f"{quote(column)} is named for two responses. Give each its own.")


def no_column(fields: Sequence[str], table: Table) -> str:
    flags = " ".join(f"--column {field}=COLUMN" for field in fields)
    return (
        f"no column is recognised as the {' or the '.join(fields)}. "
        f"The columns are {all_columns(table)}. Say which to read, with {flags}."
    )


def all_columns(table: Table) -> str:
    inner = (
        f"{name}.{key}"
        for record in table.top[:1]
        for name, value in record.items()
        for key in (value if isinstance(value, dict) else ())
    )
    return listed([*table.header, *inner])


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names[:30])) + " and more" * (len(names) > 30)


def column_flag(field: str, column: str = "") -> str:
    """The flag that reads a field from a column, or from none, for a message to quote."""
    return f"--column {field}={shlex.quote(column) if column else ''}"


def set_aside(record: Record, fields: Iterable[str]) -> Record:
    """The record with the columns that would fill these fields renamed, so that they are kept."""
    return {KEPT_PREFIX * (field_of(name) in fields) + name: record[name] for name in record}


def _first_number(columns: Iterable[str]) -> int:
    return 0 if "response_0" in map(field_of, columns) else 1


def side_of(column: str, layout: Layout) -> tuple[int, str] | None:
    """Which response a column such as `score_b` or `chosen_model` is about, and its other words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", own_name(column)).casefold()
    words = re.findall(r"\d+|[^\W\d_]+", spaced)
    sides = {"chosen": 0, "rejected": 1} if "chosen" in layout else {}
    responses = response_columns(layout)
    for position in range(len(responses)):
        sides[str(position + _first_number(responses))] = position
        sides[response_field(position).removeprefix("response_")] = position
    marks = [word for word in words if _SIDES.get(word, word) in sides]
    if len(marks) != 1 or len(words) == 1:
        return None
    words.remove(marks[0])
    return sides[_SIDES.get(marks[0], marks[0])], "_".join(words)
