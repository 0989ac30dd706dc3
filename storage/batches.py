"""What some rows hold, each thing once and under its id. Nothing here touches the database."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from fast_core.data import Prompt, Row
from storage.edits import Wordings
from storage.questions import set_id

UNNAMED = "anonymous"  # The person behind labels that name no annotator.


@dataclass(slots=True, eq=False)
class Item:
    """A prompt with the responses that came together in a row, which may be none."""

    question_id: int
    set_id: int
    response_ids: tuple[int, ...]
    rows: list[Row]


class Label(NamedTuple):
    row: Row
    name: str
    item: Item

    @property
    def answer(self) -> tuple[str | None, int | None]:
        """The choice and, for a pick, the response's id."""
        choice, index = self.row.choice, self.row.chosen_index
        return choice, None if index is None else self.item.response_ids[index]

    @property
    def clicked_at(self) -> str:
        """When it was given in the app, if it comes from one of our exports."""
        if not (self.row.kept and (cell := self.row.kept.of_row.get("labelled_at"))):
            return ""
        try:
            return datetime.fromisoformat(str(cell)).replace(tzinfo=None).isoformat()
        except ValueError:
            return ""

    @property
    def click(self) -> tuple[str, int, str]:
        return self.name, self.item.set_id, self.clicked_at


@dataclass
class Batch:
    items: list[Item] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)  # Withdrawn ones too.
    prompts: dict[int, Prompt] = field(default_factory=dict)
    groups: dict[int, str] = field(default_factory=dict)  # By question.
    texts: dict[int, str] = field(default_factory=dict)  # By response.
    question_ids: dict[int, int] = field(default_factory=dict)  # By response.
    sets: dict[int, tuple[int, ...]] = field(default_factory=dict)
    asked: set[int] = field(default_factory=set)  # Questions and responses not marked as undone.

    def add(self, item: Item) -> None:
        [row] = item.rows
        self.items.append(item)
        self.prompts.setdefault(item.question_id, row.prompt)
        for response, text in zip(item.response_ids, row.responses, strict=True):
            self.texts[response] = text
            self.question_ids[response] = item.question_id
        distinct_ids = tuple(dict.fromkeys(item.response_ids))
        if row.kept and row.kept.undone:
            return
        self.asked.update((item.question_id, *distinct_ids))
        if len(distinct_ids) > 1:
            self.sets.setdefault(item.set_id, distinct_ids)


def gather(rows: Sequence[Row], wordings: Wordings) -> Batch:
    # Many people label the same texts, and each is hashed once.
    id_of_prompt: dict[int, int] = {}  # By the object, which a file's rows share.
    built_in_question = cache(wordings.built_in_question)
    id_of_response = cache(wordings.response)

    batch = Batch()
    items: dict[tuple[int, tuple[str, ...]], Item] = {}
    for row in rows:
        if (question := id_of_prompt.get(id(row.prompt))) is None:
            question = id_of_prompt[id(row.prompt)] = wordings.question(row.prompt)
        if wordings.built_in:
            question = built_in_question(row.prompt, row.responses) or question
        if item := items.get((question, row.responses)):
            item.rows.append(row)
        else:
            response_ids = tuple([id_of_response(question, text) for text in row.responses])
            item = Item(question, set_id(response_ids), response_ids, [row])
            items[question, row.responses] = item
            batch.add(item)
        if row.group is not None:
            batch.groups.setdefault(question, row.group)
        if row.choice or row.withdrawn:
            batch.labels.append(Label(row, row.annotator or UNNAMED, item))
    return batch
