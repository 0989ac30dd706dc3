"""Add rows to a study, all or nothing. Ids come from content, so adding them again changes nothing."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from fast_core.data import Row, content_id, question_id
from storage import people
from storage.database import Cursor, insert
from storage.questions import dump_prompt, set_id
from storage.study import Study, now

UNNAMED = "anonymous"  # The person behind labels that name no annotator.


@dataclass(frozen=True)
class Added:
    questions: int
    responses: int
    sets: int  # Of responses to be compared.
    grouped: int  # Questions already in the study that gained a group.
    people: int
    labels: int
    known: int  # Labelled rows that the study already held.
    repeats: int  # New labels on a pair that the same person labels again further down.


@dataclass(frozen=True, slots=True)
class _Label:
    row: Row
    name: str
    response_ids: tuple[int, ...]
    set_id: int

    @property
    def outcome(self) -> tuple[object, ...]:
        picked = None if self.row.chosen_index is None else self.response_ids[self.row.chosen_index]
        return self.name, self.set_id, self.row.choice, picked


def add_rows(study: Study, rows: Sequence[Row], author: str | None = None, origin: people.Origin = "imported") -> Added:
    questions: dict[int, Row] = {}
    responses: dict[int, tuple[int, str]] = {}
    sets: dict[int, tuple[int, ...]] = {}
    labels = []
    prompt_id, text_id, ids_id = cache(question_id), cache(content_id), cache(set_id)
    for row in rows:
        question = prompt_id(row.prompt)
        if question not in questions or questions[question].group is None:
            questions[question] = row
        ids = tuple(text_id(question, text) for text in row.responses)
        for response, text in zip(ids, row.responses, strict=True):
            responses[response] = question, text
        if len(set(ids)) > 1:
            sets.setdefault(ids_id(ids), tuple(dict.fromkeys(ids)))
        if row.choice:
            labels.append(_Label(row, unicodedata.normalize("NFC", row.annotator or UNNAMED), ids, ids_id(ids)))

    with study.transaction() as cursor:
        new = _absent(cursor, "questions", "id", list(questions))
        prompts, groups = [dump_prompt(questions[i].prompt) for i in new], [questions[i].group for i in new]
        insert(cursor, "questions", {"id": new, "prompt": prompts, "group_name": groups})
        ungrouped = cursor.execute("SELECT id FROM questions WHERE group_name IS NULL").fetchall()
        grouped = [(questions[i].group, i) for (i,) in ungrouped if i in questions and questions[i].group is not None]
        if grouped:
            cursor.execute(
                "UPDATE questions SET group_name = given.name "
                "FROM (SELECT unnest(?) AS name, unnest(?) AS id) given WHERE questions.id = given.id",
                [list(column) for column in zip(*grouped, strict=True)],
            )
        fresh = _absent(cursor, "responses", "id", list(responses))
        owners, texts = ([responses[i][part] for i in fresh] for part in (0, 1))
        insert(
            cursor, "responses", {"id": fresh, "question_id": owners, "text": texts, "author": [author] * len(fresh)}
        )
        unseen = _absent(cursor, "response_sets", "id", list(sets))
        insert(cursor, "response_sets", {"id": unseen, "response_ids": [sets[i] for i in unseen]})

        adding = _new_labels(cursor, labels)
        person_ids, new_people = _people(cursor, [label.name for label in adding.values()], origin)
        _insert_labels(cursor, adding, person_ids)
    repeats = len(adding) - len({(label.name, label.set_id) for label in adding.values()})
    return Added(
        len(new), len(fresh), len(unseen), len(grouped), new_people, len(adding), len(labels) - len(adding), repeats
    )


def _absent(cursor: Cursor, table: str, column: str, ids: list[int]) -> list[int]:
    held = cursor.execute(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL").fetchnumpy()[column]
    wanted = np.array(ids, dtype=np.int64)
    return wanted[~np.isin(wanted, held)].tolist()


def _new_labels(cursor: Cursor, labels: list[_Label]) -> dict[int, _Label]:
    """By row id. A row that restates a label given in the app, as any export does, is not new."""
    given = cursor.execute(
        """
        SELECT p.name, s.set_id, l.choice, s.response_ids[l.chosen_index + 1]
        FROM labels l JOIN showings s ON s.id = l.showing_id JOIN people p ON p.id = l.person_id
        WHERE s.reason <> 'imported' OR l.seconds IS NOT NULL OR p.imported_as <> p.name
        """
    ).fetchall()
    restated, seen = set(given), Counter[tuple]()
    by_row_id = {}
    for label in labels:
        outcome = label.outcome
        if outcome not in restated:
            # Counting equal rows keeps "A, then B, then A again" from ending on B.
            seen[outcome] += 1
            by_row_id[content_id("\0".join(map(str, outcome)), seen[outcome])] = label
    return {row_id: by_row_id[row_id] for row_id in _absent(cursor, "showings", "row_id", list(by_row_id))}


def _people(cursor: Cursor, names: list[str], origin: people.Origin) -> tuple[dict[str, int], int]:
    """A file's names never attach to somebody who typed the same name in a browser."""
    query = "SELECT imported_as, id FROM people WHERE origin = ?"
    known = dict(cursor.execute(query, [origin]).fetchall())
    new, taken = [name for name in dict.fromkeys(names) if name not in known], people.names(cursor)
    columns = {
        "name": [people.unique_name(name, taken) for name in new],
        "imported_as": new,
        "secret": [people.new_secret() for _ in new],
    }
    constants = {"role": "annotator", "origin": origin, "created_at": now()}
    insert(cursor, "people", columns | {name: pa.repeat(value, len(new)) for name, value in constants.items()})
    return dict(cursor.execute(query, [origin]).fetchall()), len(new)


def _insert_labels(cursor: Cursor, labels: dict[int, _Label], person_ids: dict[str, int]) -> None:
    count, moment = len(labels), now()
    showing_ids, label_ids = (
        np.sort(cursor.execute(f"SELECT nextval('{sequence}') AS id FROM range(?)", [count]).fetchnumpy()["id"])
        for sequence in ("showing_ids", "label_ids")
    )
    owners = pa.array([person_ids[label.name] for label in labels.values()], pa.int32())
    showings = {
        "id": showing_ids,
        "person_id": owners,
        "set_id": [label.set_id for label in labels.values()],
        "response_ids": [label.response_ids for label in labels.values()],
        "reason": pa.repeat("imported", count),
        "row_id": list(labels),
        "shown_at": pa.repeat(moment, count),
    }
    insert(cursor, "showings", showings)
    given = {
        field: [getattr(label.row, field) for label in labels.values()]
        for field in ("choice", "chosen_index", "comment")
    }
    ids = {"id": label_ids, "person_id": owners, "showing_id": showing_ids}
    insert(cursor, "labels", ids | given | {"created_at": pa.repeat(moment, count)})
