"""Turn a plain table's record into rows: its question, its labels and who gave them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fast_core import data
from fast_core.data import Columns, FeedbackKind, Message, Prompt, Row, ask
from fast_core.errors import StudioError
from fast_core.text import counted
from storage.files import choices
from storage.files.choices import (
    CODE,
    UNLABELLED,
    ChoiceReader,
    Label,
    as_score,
    choice_key,
    unwrapped,
    word_label,
)
from storage.files.columns import (
    LABEL_FIELDS,
    PERSON,
    check_layout,
    column_flag,
    field_of,
    find_layout,
    no_column,
    set_aside,
)
from storage.files.conversations import as_id, as_text, parsed
from storage.files.metadata import Keeper, best_score_name, is_set, stem
from storage.files.private_rows import marked
from storage.files.questions import QuestionReader
from storage.files.table import (
    BadRow,
    Record,
    Table,
    check_text,
    compact,
    is_blank,
    plain,
    quote,
    without,
)

_VOTE = "(choice|label|vote|preference)?"
_PERSON_COLUMN = re.compile(rf"{_VOTE}({PERSON}|worker|human|expert)(\d+|[a-h]){_VOTE}")

# What a status says in Mechanical Turk, Prolific, Prodigy and Argilla, and its plain synonyms.
WITHDRAWN = {
    "rejected", "reject", "ignore", "ignored", "discarded", "draft", "withdrawn", "retracted",
    "returned", "timedout", "screenedout", "cancelled", "canceled", "deleted", "removed", "invalid",
    "void", "spam",
}  # fmt: skip
STANDING = {
    "approved", "accept", "accepted", "submitted", "awaitingreview", "partiallyapproved", "pending",
    "active", "complete", "completed", "done", "finished", "final", "reviewed", "labeled",
    "labelled", "valid", "ok",
}  # fmt: skip
_WINNERS: dict[str, Label] = {
    "winner_a": ("pick", 0),
    "winner_b": ("pick", 1),
    "winner_tie": ("tie", None),
}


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
            voted, named = counted(len(given), "vote"), counted(len(names), "name")
            raise BadRow(f"it has {voted} in {quote(column)} and {named}.")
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
    is_lone = "annotator" in layout and "response_b" not in layout and "choice" not in table.columns
    if is_lone and not score:  # A label on a lone response is a thumb.
        score = layout.pop("choice", "")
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
        if field in ("prompt", "system", "input", "history", "private")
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


def as_name(cell: object) -> str:
    """A person's name as it is stored. A stray space must not make a second person."""
    return unicodedata.normalize("NFC", as_id(cell))


def status_column(table: Table) -> str:
    """The column that withdraws rows. One called `status` may as well hold "easy" and "hard"."""
    column = find_layout(table).get("status", "")
    if "status" in table.columns:
        return column
    if not column:  # Prodigy's.
        column = table.column("answer")
        words = set(map(str, table.values(column)))
        return column if words and words <= {"accept", "reject", "ignore"} else ""
    words = {compact(str(value)) for value in table.values(column)}
    is_data = compact(column) == "status" and words and words.isdisjoint(WITHDRAWN | STANDING)
    return "" if is_data else column


def is_withdrawn(record: Record, column: str) -> bool:
    if not column or (word := compact(choice_key(record.get(column)))) in STANDING:
        return False
    if word in WITHDRAWN or word in choices.TRUE + choices.FALSE:
        return word not in choices.FALSE
    raise StudioError(
        f"its {quote(column)} is {quote(record[column])}, which may or may not withdraw it. Write "
        f"'approved' or 'rejected' in its place, or count every row with {column_flag('status')}."
    )


class RowReader:
    """Reads one table. It keeps one checked copy of each text, however often that recurs."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._texts: dict[str, str] = {}
        self._names: dict[object, str | None] = {}
        self._prompts: dict[str | Prompt, Prompt] = {}
        self.uncompared = 0  # Records with a score, and no other score to set it against.
        self.rating_kind: FeedbackKind = "rating"  # Of those.
        self.scores: set[str] = set()  # The columns that have given labels as scores.
        self._find_columns()

    def _find_columns(self) -> None:
        table = self._table
        self._header = set(table.header)
        self._status = status_column(table)
        self.layout = layout = find_layout(table)
        check_layout(layout, table)
        layout.pop("status", None)
        if self._status:
            layout["status"] = self._status
        self.keeper = Keeper(table, layout)
        self.choices = ChoiceReader(table, layout)
        self._questions = QuestionReader(table, layout)
        self._has_other_labels = bool(layout.keys() & {"chosen", "chosen_index", *_WINNERS})
        self._score = stem(table.columns.get("score", ""))
        if side := self.keeper.by_response.get(layout.get("score", "")):
            self._score = side[1]
        self._has_labels = bool(LABEL_FIELDS & layout.keys() - {"ranking"})
        self._finds_scores = not (
            self._has_labels or {"score", *LABEL_FIELDS} & table.columns.keys()
        )
        if table.columns.get("choice") == "":
            self._score = ""

    def read(self, record: Record) -> list[Row]:
        if not self._header.issuperset(record):  # In JSON, a key may first appear on any line.
            self._table.header += [name for name in record if name not in self._header]
            self._table.top.append(record)
            self._find_columns()
        layout = self.layout
        prompt, texts, about = self._questions.read(record)
        columns = self.keeper.sort(record, about)
        withdrawn = is_withdrawn(record, self._status)
        try:
            labels = self._labels(record, texts, about)
        except StudioError:
            if not withdrawn:
                raise
            labels = [(range(len(texts)), ("skip", None))]  # A failed attempt may hold anything.
        if self.choices.is_strength(cell := record.get(layout.get("choice", ""))):
            columns["strength"] = plain(cell)
        prompt = self._prompts.get(prompt) or self._checked_prompt(prompt)
        texts = [self._texts.get(text) or self._checked(text) for text in texts]
        annotator = self._name(record)
        group = self._checked(as_id(record.get(layout["group"]))) if "group" in layout else ""
        comment = as_text(record.get(layout["comment"])) if "comment" in layout else ""
        if comment:
            check_text(comment, "a comment", data.MAX_COMMENT)
        rows = []
        for positions, (choice, index) in labels:
            is_personal = bool(choice or annotator or withdrawn)
            kept = self.keeper.keep(record, columns, [about[at] for at in positions], is_personal)
            responses = tuple([texts[at] for at in positions])
            rows.append(
                Row(
                    prompt,
                    responses,
                    annotator,
                    choice,
                    index,
                    group or None,
                    str(comment),
                    kept,
                    withdrawn,
                    rating=self._rating(about[0]) if len(texts) == 1 else None,
                )
            )
        if "private" in layout:
            return [marked(row, record.get(layout["private"]), self.rating_kind) for row in rows]
        return rows

    def _score_name(self, about: list[Columns]) -> str:
        if self._finds_scores and any(about):
            return best_score_name([name for one in about for name in one])
        return self._score

    def _rating(self, about: Columns) -> float | None:
        """The score of a response that has no other beside it."""
        name = self._score_name([about])
        rating = as_score(about.get(name), name)
        is_word = rating is not None and not re.search(r"\d", as_text(about[name]))
        if is_word or "thumb" in compact(name):
            self.rating_kind = "thumb"
        return rating

    def _labels(
        self, record: Record, texts: list[str], about: list[Columns]
    ) -> Iterable[tuple[Sequence[int], Label]]:
        layout = self.layout
        score = self._score_name(about)
        if (
            "ranking" in layout
            and not self._has_labels
            and not is_blank(ranking := record.get(layout["ranking"]))
        ):
            score = "rank"
            for one, rank in zip(
                about, choices.as_ranks(ranking, len(about), self.choices), strict=False
            ):
                one.update({} if rank is None else {score: plain(rank)})
        if score and any(score in one for one in about):
            self.scores |= {
                name for name, side in self.keeper.by_response.items() if side[1] == score
            }
            scores = [choices.as_score(one.get(score), score) for one in about]
            self.uncompared += len(scores) - scores.count(None) == 1
            return choices.verdicts(scores)

        cell = record.get(layout.get("choice", ""))
        if len(texts) < 2 and not is_blank(cell):
            raise self._nothing_to_compare()
        label = self.choices.label(cell, texts, about)
        if self._has_other_labels:
            labels = {label, *self._other_labels(record)} - {UNLABELLED}
            if len(labels) > 1:
                raise BadRow(
                    f"its label columns disagree. Leave one out, with {column_flag('choice')}."
                )
            label = labels.pop() if labels and texts else UNLABELLED
        if label[0] and len(texts) < 2:
            raise self._nothing_to_compare()
        if label[1] is not None and label[1] >= len(texts):
            raise BadRow(f"its label picks response {label[1] + 1} of {len(texts)}.")
        return [(range(len(texts)), label)]

    def _other_labels(self, record: Record) -> Iterable[Label]:
        layout = self.layout
        if "chosen" in layout and (
            record.get(layout["chosen"]),
            record.get(layout["rejected"]),
        ) != (None, None):
            yield "pick", 0
        if index := choice_key(record.get(layout.get("chosen_index", ""))):
            if not (index.isdecimal() and len(index) < 10):
                raise BadRow(f"its chosen_index is {quote(index)}, and should count from 0.")
            yield "pick", int(index)
        for field, label in _WINNERS.items():
            if field in layout and is_set(record, layout[field], field):
                yield label

    def _nothing_to_compare(self) -> StudioError:
        if self.layout.keys() & {"response_b", "responses", "chosen"}:
            return BadRow("it has a label but fewer than two responses.")
        missing = [field for field in ("response_a", "response_b") if field not in self.layout]
        return StudioError(
            "it has a label, which must compare two responses, but "
            f"{no_column(missing, self._table)} "
            f"To import the texts without labels, give {column_flag('choice')}."
        )

    def _name(self, record: Record) -> str | None:
        column = self.layout.get("annotator", "")
        cell = as_text(record.get(column))
        if cell not in self._names:
            name = as_name(cell)
            is_id = compact(column).endswith("id") or record.get("worker_id") == name
            check_text(name, "a name", data.MAX_WORKER_ID if is_id else data.MAX_NAME)
            if name and data.is_blank(name):
                raise BadRow(f"the name {quote(name)} has no character that can be seen.")
            self._names[cell] = name or None
        return self._names[cell]

    def _checked(self, text: str) -> str:
        if (kept := self._texts.get(text)) is None:
            check_text(text)
            kept = self._texts[text] = str(text)  # It may be a `Number`.
        return kept

    def _checked_prompt(self, prompt: str | Prompt) -> Prompt:
        turns = ask(prompt) if isinstance(prompt, str) else prompt
        kept = tuple(Message(turn.role, self._checked(turn.content)) for turn in turns)
        self._prompts[kept[0].content if isinstance(prompt, str) else kept] = kept
        return kept
