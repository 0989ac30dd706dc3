"""Refuse a table if a column that is not read could change a label. Nothing here reads one.

Naming a field's column with --column, or switching the field off, settles the matter.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from fast_core.data import Row
from fast_core.errors import StudioError
from storage.files.choices import CODE, THUMB, choice_key
from storage.files.columns import KEPT_PREFIX, LABEL_FIELDS, PERSON, column_flag, listed
from storage.files.metadata import ID_NAMES, MODEL
from storage.files.rows import STANDING, WITHDRAWN, RowReader
from storage.files.table import Table, compact, quote

_LABEL_WORD = re.compile(
    r"\b(labels?|choices?|chosen?|win(s|ner)?|won|pref\w*|vot(es?|ed)|pick(ed)?|better|best|verdict"
    r"|ratings?|rank\w*|scores?|stars|thumbs?|like[ds]?|feedback|select\w+|judge?ments?|annotations?"
    r"|favou?rite|accept|strength|margin|reward|grade|quality|helpful\w*|(up|down)votes?)\b"
)
_JUDGEMENT = re.compile(
    r"[+-]?\d|10|true|false|yes|no|(thumbs?.?)?(up|down)|good|bad|positive|negative|(dis)?liked?|[👍👎].?"
)
_PERSON_NAME = re.compile(
    f"({PERSON}|worker|user|subject|student|expert|coder|turker)s?(id|name|code|number|no)?|name|email|who|uid|pid"
)
_OUR_EXPORTS = ("reason", "seconds", "labelled_at")


def check_unread(table: Table, reader: RowReader, rows: Sequence[Row]) -> None:
    labelled = [row for row in rows if row.choice or row.is_feedback]
    values = _unread_values(reader, rows)
    settled = table.columns.keys()
    if not labelled and table.columns.get("choice") != "" and table.columns.get("score") != "":
        _check_no_labels(table, reader, rows, values)
    for name, seen in values.items():
        if (
            labelled
            and not settled & {"score", *LABEL_FIELDS}
            and _is_named_as_labels(name)
            and all(map(reader.choices.is_word, seen))
        ):
            leave = column_flag("choice", reader.layout.get("choice", ""))
            _refuse(
                name,
                seen,
                "labels",
                f"{column_flag('choice', name)}",
                leave if "choice" in reader.layout else column_flag("score"),
            )
        words = set(map(compact, seen))
        if "status" not in settled and words & WITHDRAWN and words <= WITHDRAWN | STANDING:
            _refuse(name, seen, "a status", column_flag("status", name), column_flag("status"))
        holds_messages = all(re.match(r"""\[\{["'](role|from|content)["']""", one) for one in seen)
        if (
            holds_messages
            and not {"history", "chosen"} & {*settled, *reader.layout}
            and name not in reader.keeper.by_response
            and len(rows[0].prompt) == 1
        ):
            _refuse(
                name, seen, "earlier turns", column_flag("history", name), column_flag("history")
            )
    if labelled and "annotator" not in {*settled, *reader.layout}:
        people = [
            name
            for name in values
            if _PERSON_NAME.fullmatch(compact(name)) or _tells_repeats_apart(name, labelled)
        ]
        if people:
            flags = " or ".join(column_flag("annotator", name) for name in people)
            _refuse(
                people[0], values[people[0]], "who gave the labels", flags, column_flag("annotator")
            )


def _unread_values(reader: RowReader, rows: Sequence[Row]) -> dict[str, set[str]]:
    """Up to a dozen values of each unread column, and of each key inside the responses."""
    ours = {*_OUR_EXPORTS, MODEL}
    columns: dict[str, str] = {}  # By the name under which it is kept.
    for column in reversed(reader.keeper.unread):
        names = {
            column.removeprefix(KEPT_PREFIX),
            reader.keeper.by_response.get(column, (0, column))[1],
        }
        if (
            column.startswith(KEPT_PREFIX)
            or compact(column) in ID_NAMES
            or column in reader.layout.values()
        ):
            ours |= names
        columns |= dict.fromkeys(names, column)
    values: dict[str, set[str]] = defaultdict(set)
    for row in rows if any(row.choice is None for row in rows[:1]) else rows[:1000]:
        for kept in (row.kept.of_row, *row.kept.of_responses) if row.kept else ():
            for name in kept.keys() - ours:
                if len(seen := values[columns.get(name, name)]) < 12:
                    seen.add(str(kept[name])[:40])
    order = {name: place for place, name in enumerate(reader.keeper.unread)}
    return dict(sorted(values.items(), key=lambda item: (order.get(item[0], len(order)), item[0])))


def _check_no_labels(
    table: Table, reader: RowReader, rows: Sequence[Row], values: dict[str, set[str]]
) -> None:
    """A file may well have no labels, but then nothing in it may look like one."""
    most = max(len(row.responses) for row in rows)
    if reader.uncompared:
        raise StudioError(
            "it rates answers one at a time, which is read only as named people's private "
            f"feedback. Name them with {column_flag('annotator', 'COLUMN')}, or to import its "
            f"texts alone, give {column_flag('choice')}."
        )
    if any(row.withdrawn for row in rows):
        return
    for name, seen in values.items():
        keys = set(map(choice_key, seen))
        are_words = 2 * sum(map(reader.choices.is_word, seen)) >= len(seen)
        is_judged = all(map(_JUDGEMENT.fullmatch, keys)) and keys != {"false"}
        is_judged &= len(keys) > 1 or any(row.annotator for row in rows)
        if (most and (are_words or is_judged or _is_named_as_labels(name))) or (
            are_words and len(values) > 2
        ):
            is_score = most == 1 or name in reader.keeper.by_response or name not in table.header
            can_read = not is_score or all(
                CODE.fullmatch(key) or THUMB.fullmatch(key) for key in keys
            )
            flag = column_flag("score" if is_score else "choice", name) if can_read else ""
            _refuse(name, seen, "labels", flag, column_flag("choice"))


def _is_named_as_labels(name: str) -> bool:
    return bool(_LABEL_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[\d_]", " ", name).casefold()))


def _tells_repeats_apart(name: str, labelled: Sequence[Row]) -> bool:
    """Whether many labels would overrule others, unless this column's few values are people."""
    pairs = [(id(row.prompt), frozenset(row.responses)) for row in labelled]
    values = [str(row.kept and row.kept.of_row.get(name)) for row in labelled]
    rescued = len(set(zip(pairs, values, strict=True))) - len(set(pairs))
    return rescued > len(pairs) / 10 and len(set(values)) < len(values)


def _refuse(name: str, seen: set[str], what: str, to_read: str, to_leave: str) -> None:
    ways = f"Read it with {to_read}, or leave" if to_read else "Only numbers can be scores. Leave"
    raise StudioError(
        f"the column {quote(name)} looks like {what} ({listed(sorted(seen)[:3])}), and would not "
        f"be read. {ways} it out with {to_leave}."
    )
