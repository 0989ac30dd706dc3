"""Add rows to a study, all or nothing. Ids come from content, so a repeat changes nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fast_core.data import Row
from fast_core.features import Feature
from storage import edits, features, imported_feedback, imported_labels, metadata, people
from storage.batches import Batch, gather
from storage.database import Cursor, insert
from storage.imported_labels import LabelCounts
from storage.questions import dump_prompt
from storage.study import Study, now


@dataclass
class Added(LabelCounts):
    questions: int = 0
    responses: int = 0
    sets: int = 0  # Of responses to be compared.
    grouped: int = 0  # Questions already in the study that gained a group.
    retired: int = 0
    features: int = 0
    number: int | None = None  # Of the import, if it is on record.

    @property
    def changes_questions(self) -> bool:
        return bool(self.questions + self.responses + self.sets + self.grouped + self.retired)


def add_rows(
    study: Study,
    rows: Sequence[Row],
    author: str | None = None,
    origin: people.Origin = "imported",
    *,
    source: str | None = None,
    feature_set: Sequence[Feature] = (),
) -> Added:
    """Add what is new in the rows. `author` wrote the responses, and `origin` is the people's.

    With a `source` to name it by, the import goes on record and can be undone.
    """
    private = [row for row in rows if row.is_feedback]
    batch = gather([row for row in rows if not row.private], edits.wordings(study))
    current = features.load(study) if feature_set else None
    if current and current.features == tuple(feature_set):
        feature_set = ()

    with study.transaction() as cursor:
        number = _next_number(cursor) if source else None
        added = Added(
            questions=_insert_questions(cursor, batch, number),
            responses=_insert_responses(cursor, batch, author, number),
            sets=_insert_sets(cursor, batch, number),
            grouped=edits.apply(cursor, "group", _missing_groups(cursor, batch), number),
            retired=edits.apply(cursor, "retired", _retired(batch), number),
            features=len(feature_set),
            **vars(imported_labels.add(cursor, batch.labels, origin, number)),
        )
        if private:
            imported_feedback.add(cursor, private, number, added)
        if source and number:
            _insert_statements(cursor, number, batch)
            version = None
            if feature_set:
                version = features.add_version(cursor, feature_set, [f"Imported from {source}."])
            if _record(cursor, number, source, added, version):
                added.number = number
    if added.people or added.excluded:
        people.forget(study)
    return added


def _absent(cursor: Cursor, table: str, ids: Iterable[int]) -> list[int]:
    """Those of the ids that the table does not hold yet, in their order."""
    stored = cursor.execute(f"SELECT id FROM {table}").fetchnumpy()["id"]
    wanted = np.fromiter(ids, dtype=np.int64)
    return wanted[~np.isin(wanted, stored)].tolist()


def _bring_back(cursor: Cursor, table: str, batch: Batch) -> int:
    """Put into the study again what an undone import left for the sake of its labels."""
    undone = cursor.execute(f"SELECT id FROM {table} WHERE undone").fetchall()
    ids = [id_ for (id_,) in undone if id_ in batch.asked]
    query = f"UPDATE {table} SET undone = false WHERE id IN (SELECT unnest(?::BIGINT[]))"
    cursor.execute(query, [ids])
    return len(ids)


def _repeated(number: int | None, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(number, pa.int32()), count)


def _insert_questions(cursor: Cursor, batch: Batch, number: int | None) -> int:
    ids = _absent(cursor, "questions", batch.prompts)
    columns = {
        "id": ids,
        "prompt": [dump_prompt(batch.prompts[question]) for question in ids],
        "group_name": [batch.groups.get(question) for question in ids],
        "import_id": _repeated(number, len(ids)),
        "undone": [question not in batch.asked for question in ids],
    }
    insert(cursor, "questions", columns)
    return len(ids) + _bring_back(cursor, "questions", batch)


def _insert_responses(cursor: Cursor, batch: Batch, author: str | None, number: int | None) -> int:
    ids = _absent(cursor, "responses", batch.texts)
    columns = {
        "id": ids,
        "question_id": [batch.question_ids[response] for response in ids],
        "text": [batch.texts[response] for response in ids],
        "author": [author] * len(ids),
        "import_id": _repeated(number, len(ids)),
        "undone": [response not in batch.asked for response in ids],
    }
    insert(cursor, "responses", columns)
    return len(ids) + _bring_back(cursor, "responses", batch)


def _insert_sets(cursor: Cursor, batch: Batch, number: int | None) -> int:
    ids = _absent(cursor, "response_sets", batch.sets)
    columns = {
        "id": ids,
        "response_ids": [batch.sets[response_set] for response_set in ids],
        "import_id": _repeated(number, len(ids)),
    }
    insert(cursor, "response_sets", columns)
    return len(ids)


def _missing_groups(cursor: Cursor, batch: Batch) -> dict[int, str]:
    """The batch's groups for stored questions that have none."""
    ungrouped = cursor.execute("SELECT id FROM questions WHERE group_name IS NULL").fetchall()
    return {
        question: batch.groups[question] for (question,) in ungrouped if question in batch.groups
    }


def _retired(batch: Batch) -> dict[int, str]:
    marked = [item for item in batch.items if (first := item.rows[0].kept) and first.retired]
    return {item.question_id: "true" for item in marked}


# The record of an import


def _next_number(cursor: Cursor) -> int:
    return cursor.execute("SELECT coalesce(max(id), 0) + 1 FROM imports").fetchall()[0][0]


def _insert_statements(cursor: Cursor, number: int, batch: Batch) -> None:
    """Note every item that the import stated, with the columns that it keeps."""
    items = batch.items
    columns = {
        "import_id": _repeated(number, len(items)),
        "question_id": [item.question_id for item in items],
        "set_id": [item.set_id for item in items],
        "response_ids": pa.array([item.response_ids for item in items], pa.list_(pa.int64())),
    }
    if any(row.kept for item in items for row in item.rows):
        columns["own_ids"] = pa.array(map(metadata.own_ids, items), pa.list_(pa.string()))
        columns["kept"] = list(map(metadata.dump_item, items))
    insert(cursor, "import_items", columns)


def _record(cursor: Cursor, number: int, source: str, added: Added, version: int | None) -> bool:
    """Put an import on record, unless it only repeats earlier ones, and say whether it is."""
    changes = added.labels + added.private + added.withdrawn + added.excluded + added.features
    if changes or added.changes_questions or _keeps_more(cursor, number):
        labels = added.labels + added.ratings + added.statements
        cursor.execute(
            "INSERT INTO imports VALUES (?, ?, ?, ?, ?, ?, ?, false)",
            [number, source, added.questions, added.responses, labels, version, now()],
        )
        return True
    cursor.execute("DELETE FROM import_items WHERE import_id = ?", [number])
    cursor.execute("DELETE FROM import_labels WHERE import_id = ?", [number])
    return False


def _keeps_more(cursor: Cursor, number: int) -> bool:
    """Whether an import keeps other columns for anything than the last one that kept any."""
    for table, key in (("import_items", "question_id, response_ids"), ("import_labels", "row_id")):
        cursor.execute(
            f"""
            SELECT 1 FROM {table} WHERE kept IS NOT NULL GROUP BY {key}
            HAVING max(import_id) = $1 AND
                arg_max(kept, rowid) IS DISTINCT FROM arg_max(kept, rowid) FILTER (import_id < $1)
            LIMIT 1
            """,
            [number],
        )
        if cursor.fetchall():
            return True
    return False
