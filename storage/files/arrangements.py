"""Bring a plain table to a record for each label, from several in one or one over several."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from storage.files.choices import CODE, as_score, choice_key, unwrapped, word_label
from storage.files.columns import LABEL_FIELDS, PERSON, field_of, find_layout, set_aside
from storage.files.conversations import as_id, parsed
from storage.files.kept import best_score_name
from storage.files.rows import as_name, is_withdrawn, status_column
from storage.files.table import BadRow, Record, Table, compact, is_blank, quote, without

_VOTE = "(choice|label|vote|preference)?"
_PERSON_COLUMN = re.compile(rf"{_VOTE}({PERSON}|worker|human|expert)(\d+|[a-h]){_VOTE}")


def column_for_each_person(table: Table) -> Table | None:
    """Columns such as `annotator1`. A `label` beside them is their majority, and nobody's own."""

    def is_vote(cell: object) -> bool:
        key = choice_key(str(unwrapped(cell)))
        return bool(word_label(key) or CODE.fullmatch(key) or field_of(key))

    columns = [name for name in table.header if _PERSON_COLUMN.fullmatch(compact(name))]
    columns = [name for name in columns if all(map(is_vote, table.values(name)))]
    if not any(map(table.values, columns)) or {"annotator", "choice"} & table.columns.keys():
        return None
    if find_layout(table).keys() & {"annotator", *LABEL_FIELDS} - {"choice"}:
        return None

    def votes(record: Record) -> list[Record]:
        rest = set_aside(without(record, *columns), ["choice"])
        voters = [name for name in columns if not is_blank(record.get(name))]
        return [rest | {"annotator": name, "choice": record[name]} for name in voters] or [rest]

    return table.expand(votes)


def list_of_votes(table: Table) -> Table | None:
    """Several people's votes in one cell: choices, objects, or choices by name."""
    column = table.column(table.columns.get("choice") or "votes", "labels", "annotations")
    cells = [parsed(cell) for cell in table.values(column)]
    if not cells or not all(isinstance(cell, list | dict) for cell in cells):
        return None
    if "choice" in table.columns and not any(
        isinstance(parsed(unwrapped(cell)), list | dict) for cell in cells
    ):
        return None
    layout = find_layout(table)
    if table.columns.get("choice") == "" or any(
        layout.get(field, column) != column for field in LABEL_FIELDS
    ):
        return None
    voters = layout.get("annotator") or table.column(
        "annotators", "raters", "judges", "voters", "workers"
    )

    def votes(record: Record) -> Iterator[Record]:
        rest = without(record, column, voters)
        given, names = parsed(record.get(column)) or [], parsed(record.get(voters))
        if isinstance(given, dict):
            given, names = list(given.values()), list(given)
        elif is_blank(names):  # Then a place in the list is taken for a person.
            names = [f"voter {number + 1}" for number in range(len(given))]
        elif len(names := names if isinstance(names, list) else [names]) != len(given):
            raise BadRow(f"it has {len(given)} votes in {quote(column)} and {len(names)} names.")
        if not given:
            yield rest
        for name, vote in zip(names, given, strict=True):
            vote = vote if isinstance(vote, dict) else {"choice": vote}
            yield rest | ({} if "annotator" in map(field_of, vote) else {"annotator": name}) | vote

    return replace(table, columns=without(dict(table.columns), "choice", "annotator")).expand(votes)


def row_for_each_response(table: Table) -> Table | None:
    """One person's scored rows on one prompt are compared.

    With `conversation_id` and `turn`, the answer that each earlier turn went on from comes first.
    """
    layout = find_layout(table)
    unread = [name for name in table.header if name not in layout.values()]
    score = layout.get("score") or best_score_name(unread)
    is_off = "" in (table.columns.get("score"), table.columns.get("choice"))
    if (
        is_off
        or not score
        or "response_a" not in layout
        or layout.keys() & {"response_b", *LABEL_FIELDS}
    ):
        return None
    response, prompt, turn = layout["response_a"], layout.get("prompt", ""), layout.get("turn", "")
    status, conversation = status_column(table), table.column("conversation_id")
    went_on = table.column("if_chosen") or score
    shared = [
        column
        for field, column in layout.items()
        if field in ("prompt", "system", "input", "history")
    ]

    def person_and_prompt(record: Record) -> object:
        if record.get(response) is None and response not in record:
            raise BadRow("it has no response.")
        as_score(record.get(score))
        person = as_name(record.get(layout.get("annotator", "")))
        place = [as_id(record.get(column)) for column in (conversation, turn) if column]
        return person, place, list(map(record.get, shared)), is_withdrawn(record, status)

    best: dict[str, dict[int, list]] = defaultdict(dict)  # By conversation and turn.

    def compared(records: list[Record]) -> list[Record]:
        first = records[0]
        differing = {
            name for name in unread if any(one.get(name) != first.get(name) for one in records)
        }
        if "annotator" not in layout and len({str(one[response]) for one in records}) < len(
            records
        ):
            differing = set()  # They may name people, so they stay where `unread` looks.
        own = [name for name in first if name in differing or name == score]
        last = {str(one[response]): one for one in records}.values()  # A later score replaces one.
        objects = [{name: one.get(name) for name in own} | {"text": one[response]} for one in last]
        if conversation and turn:
            winner = max(records, key=lambda one: as_score(one.get(went_on), went_on) or 0)
            best[as_id(first[conversation])][int(as_id(first[turn]))] = [
                first[prompt],
                winner[response],
            ]
        return [without(first, response, *own) | {"responses": objects}]

    def with_history(record: Record) -> list[Record]:
        turns = best[as_id(record[conversation])]
        earlier = [turns[number] for number in sorted(turns) if number < int(as_id(record[turn]))]
        return [record | {"history": earlier}]

    columns = without(dict(table.columns), "response_a") | {
        "score": score,
        "responses": "responses",
    }
    merged = replace(table.merge(person_and_prompt, compared), columns=columns)
    if not (conversation and turn) or "history" in layout:
        return merged
    return replace(merged, records=iter(list(merged.records))).expand(with_history)


ARRANGEMENTS = {
    "a column for each annotator": column_for_each_person,
    "a list of votes in each row": list_of_votes,
    "a row for each response": row_for_each_response,
}
