"""People's feedback, with its scores and the features that were found in it.

All of it is private. It lies in tables of its own, so the code that serves other people, discovers
the study's features, trains or reports cannot come upon it. Every function here names one person.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from fast_core.data import Feedback, FeedbackKind, content_id
from fast_core.errors import BadField, NotFound
from fast_core.features import Feature, from_dict
from storage.database import Cursor
from storage.questions import dump_prompt, load_prompt
from storage.study import Study, now

MOST_STATEMENTS = 20  # A person's. All of them go into every prompt.


@dataclass(frozen=True)
class Entry:
    """Stored feedback, without its conversation."""

    id: int
    kind: FeedbackKind
    ratings: list[float]
    statement: str | None
    digest: int  # Of all that it says.


@dataclass(frozen=True)
class Scores:
    """Some features' scores, with a row for each answer of one piece of feedback."""

    keys: np.ndarray
    values: np.ndarray


def digest(given: Feedback) -> int:
    return content_id(given.key, sorted(zip(given.answers, given.ratings, strict=True)))


def as_columns(person_id: int, given: Feedback) -> dict[str, object]:
    return {
        "person_id": person_id,
        "key": given.key,
        "digest": digest(given),
        "kind": given.kind,
        "ratings": list(given.ratings),
        "statement": given.prompt[0].content if given.kind == "statement" else None,
        "prompt": dump_prompt(given.prompt),
        "answers": list(given.answers),
        "created_at": now(),
    }


def add(study: Study, person_id: int, given: Feedback) -> tuple[int, bool]:
    """Store feedback unless it stands already. Return its id, and whether it is new."""
    columns = as_columns(person_id, given)
    with study.transaction() as cursor:
        standing = cursor.execute(
            "SELECT id, digest FROM current_feedback WHERE person_id = ? AND key = ?",
            [person_id, columns["key"]],
        ).fetchone()
        if standing and standing[1] == columns["digest"]:
            return standing[0], False
        stored = cursor.execute(
            f"INSERT INTO feedback ({', '.join(columns)}) SELECT {', '.join('?' * len(columns))} "
            "FROM people WHERE id = ? RETURNING id",
            [*columns.values(), person_id],
        ).fetchone()
        if stored is None:
            raise NotFound("That person has just been erased, so nothing was stored.")
        if given.kind == "statement":
            check_statements(cursor, [person_id])
    return stored[0], True


def check_statements(cursor: Cursor, person_ids: Sequence[int]) -> None:
    cursor.execute(
        "SELECT person_id FROM feedback WHERE kind = 'statement' AND person_id IN "
        "(SELECT unnest(?::INTEGER[])) GROUP BY 1 HAVING count(DISTINCT key) > ?",
        [list(person_ids), MOST_STATEMENTS],
    )
    if cursor.fetchall():
        raise BadField("statement", f"a person can have {MOST_STATEMENTS}. Remove one first.")


def entries(study: Study, person_id: int) -> list[Entry]:
    """A person's current feedback, oldest first."""
    query = (
        "SELECT id, kind, ratings, statement, digest FROM current_feedback "
        "WHERE person_id = ? ORDER BY id"
    )
    return [Entry(*row) for row in study.rows(query, [person_id])]


def whole(study: Study, person_id: int, ids: Sequence[int]) -> dict[int, Feedback]:
    """These entries with their conversations, less any that has just been removed."""
    rows = study.rows(
        "SELECT id, kind, prompt, answers, ratings FROM feedback "
        "WHERE person_id = ? AND id IN (SELECT unnest(?::BIGINT[])) ORDER BY id",
        [person_id, list(ids)],
    )
    return {
        id_: Feedback(kind, load_prompt(prompt), tuple(answers), tuple(ratings))
        for id_, kind, prompt, answers, ratings in rows
    }


def people_with_any(study: Study) -> set[int]:
    return {person_id for (person_id,) in study.rows("SELECT DISTINCT person_id FROM feedback")}


def remove(study: Study, person_id: int, feedback_id: int) -> None:
    """Delete one entry, with all that it took the place of."""
    with study.transaction() as cursor:
        theirs = "FROM feedback WHERE person_id = $1"
        if not delete(
            cursor,
            f"person_id = $1 AND key IN (SELECT key {theirs} AND id = $2)",
            [person_id, feedback_id],
        ):
            raise NotFound(f"This person has no feedback with the id {feedback_id}.")
        study.rewrite_later()


def delete(cursor: Cursor, condition: str, parameters: Sequence[object]) -> int:
    """Delete some feedback and count it. Features may have been found in it, so they go too."""
    going = f"FROM feedback WHERE {condition}"
    for rows in (
        f"private_features WHERE person_id IN (SELECT person_id {going} AND kind <> 'statement')",
        f"feedback_scores WHERE feedback_id IN (SELECT id {going})",
    ):
        cursor.execute(f"DELETE FROM {rows}", parameters)
    return cursor.execute(f"DELETE {going}", parameters).fetchall()[0][0]


def load_scores(study: Study, person_id: int) -> Mapping[int, list[Scores]]:
    """By entry, all the scores that it has been given."""
    query = "SELECT feedback_id, feature_keys, scores FROM feedback_scores WHERE person_id = ?"
    by_entry = defaultdict(list)
    for feedback_id, key_bytes, value_bytes in study.rows(query, [person_id]):
        keys = np.frombuffer(key_bytes, "<i8")
        values = np.frombuffer(value_bytes, "<f4").reshape(-1, len(keys))
        by_entry[feedback_id].append(Scores(keys, values))
    return by_entry


def save_scores(study: Study, person_id: int, by_entry: Mapping[int, Scores]) -> None:
    """Store the scores of those entries that are still there."""
    with study.transaction() as cursor:
        for feedback_id, scores in by_entry.items():
            keys, values = scores.keys.astype("<i8"), scores.values.astype("<f4")
            cursor.execute(
                "INSERT INTO feedback_scores SELECT person_id, id, ?, ? FROM feedback "
                "WHERE person_id = ? AND id = ?",
                [keys.tobytes(), values.tobytes(), person_id, feedback_id],
            )


def load_features(study: Study, person_id: int) -> tuple[tuple[Feature, ...], int]:
    """A person's private features, and how much feedback they had when those were looked for."""
    query = "SELECT features, feedback FROM private_features WHERE person_id = ?"
    [(features, feedback)] = study.rows(query, [person_id]) or [("[]", 0)]
    return tuple(map(from_dict, json.loads(features))), feedback


def save_features(
    study: Study, person_id: int, features: Sequence[Feature], ids: Sequence[int]
) -> None:
    """Replace a person's features, unless any of the entries that they came from has gone."""
    with study.transaction() as cursor:
        cursor.execute("SELECT id FROM feedback WHERE person_id = ?", [person_id])
        if set(ids) <= {id_ for (id_,) in cursor.fetchall()}:
            cursor.execute("DELETE FROM private_features WHERE person_id = ?", [person_id])
            cursor.execute(
                "INSERT INTO private_features VALUES (?, ?, ?)",
                [person_id, json.dumps([asdict(feature) for feature in features]), len(ids)],
            )
