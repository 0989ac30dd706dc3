"""Add rows to a study, all or nothing. Ids come from content, so a repeat changes nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fast_core.data import Row, content_id
from fast_core.features import Feature
from storage import corrections, edits, features, kept, people
from storage.batches import Batch, Label, gather
from storage.database import Cursor, insert
from storage.files.conversations import as_id as whole_id
from storage.labels import IN_APP
from storage.questions import dump_prompt
from storage.study import Study, now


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
    corrected: int = 0  # Stored texts that the rows word otherwise.
    reused_ids: int = 0  # Known ids that came with another question.
    retired: int = 0
    excluded: int = 0
    features: int = 0
    number: int | None = None  # Of the import, if it is on record.

    @property
    def changes_questions(self) -> bool:
        added = self.questions + self.responses + self.sets
        return bool(added + self.grouped + self.corrected + self.retired)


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
    wordings = edits.wordings(study)
    earlier_names = _ids_with_decimals(study)
    batch = gather(rows, wordings, earlier_names)
    corrected = corrections.find(study, batch, wordings)
    if corrected.prompts or corrected.texts:
        batch = gather(rows, wordings, earlier_names)
    current = features.load(study) if feature_set else None
    if current and current.features == tuple(feature_set):
        feature_set = ()

    with study.transaction() as cursor:
        number = _next_number(cursor) if source else None
        prompts = {question: dump_prompt(new) for question, new in corrected.prompts.items()}
        edited = edits.apply(cursor, "prompt", prompts, number)
        edited += edits.apply(cursor, "response", corrected.texts, number)
        new_questions = _insert_questions(cursor, batch, number)
        new_responses = _insert_responses(cursor, batch, author, number)
        new_sets = _insert_sets(cursor, batch, number)

        stated = _by_row_id(cursor, batch.labels)
        new_labels = {i: stated[i] for i in _absent(cursor, "showings", stated, column="row_id")}
        new_people = _insert_people(cursor, [label.name for label in stated.values()], origin)
        person_ids = _person_ids(cursor, origin)
        _insert_labels(cursor, new_labels, person_ids)

        labelled_sets = {(label.name, label.item.set_id) for label in new_labels.values()}
        added = Added(
            questions=new_questions,
            responses=new_responses,
            sets=new_sets,
            grouped=edits.apply(cursor, "group", _missing_groups(cursor, batch), number),
            people=new_people,
            labels=len(new_labels),
            known=len(batch.labels) - len(new_labels),
            repeats=len(new_labels) - len(labelled_sets),
            corrected=edited,
            reused_ids=corrected.reused_ids,
            retired=edits.apply(cursor, "retired", _retired(batch), number),
            excluded=edits.apply(cursor, "excluded", _excluded(stated, person_ids), number),
            features=len(feature_set),
        )
        if source and number:
            _insert_statements(cursor, number, batch, stated, person_ids)
            version = None
            if feature_set:
                version = features.add_version(cursor, feature_set, [f"Imported from {source}."])
            if _record(cursor, number, source, added, version):
                added = replace(added, number=number)
    if added.people or added.excluded:
        people.forget(study)
    return added


def _ids_with_decimals(study: Study) -> dict[str, str]:
    """People whom an earlier version imported as "3.0", by the name that is now read: "3"."""
    query = "SELECT imported_as FROM people WHERE imported_as IS NOT NULL"
    names = {name for (name,) in study.rows(query)}
    return {whole_id(name): name for name in names if whole_id(name) not in names}


def _absent(cursor: Cursor, table: str, ids: Iterable[int], column: str = "id") -> list[int]:
    """Those of the ids that the table does not hold yet, in their order."""
    query = f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL"
    stored = cursor.execute(query).fetchnumpy()[column]
    wanted = np.fromiter(ids, dtype=np.int64)
    return wanted[~np.isin(wanted, stored)].tolist()


def _repeated(number: int | None, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(number, pa.int32()), count)


def _insert_questions(cursor: Cursor, batch: Batch, number: int | None) -> int:
    ids = _absent(cursor, "questions", batch.prompts)
    columns = {
        "id": ids,
        "prompt": [dump_prompt(batch.prompts[question]) for question in ids],
        "group_name": [batch.groups.get(question) for question in ids],
        "import_id": _repeated(number, len(ids)),
    }
    insert(cursor, "questions", columns)
    return len(ids)


def _insert_responses(cursor: Cursor, batch: Batch, author: str | None, number: int | None) -> int:
    ids = _absent(cursor, "responses", batch.texts)
    columns = {
        "id": ids,
        "question_id": [batch.question_ids[response] for response in ids],
        "text": [batch.texts[response] for response in ids],
        "author": [author] * len(ids),
        "import_id": _repeated(number, len(ids)),
    }
    insert(cursor, "responses", columns)
    return len(ids)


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


def _excluded(labels: dict[int, Label], person_ids: dict[str, int]) -> dict[int, str]:
    names = {name for row, name, _ in labels.values() if row.kept and row.kept.excluded}
    return {person_ids[name]: "true" for name in names}


def _by_row_id(cursor: Cursor, labels: list[Label]) -> dict[int, Label]:
    """The labels by their row ids, less those that restate one given in the app, as exports do."""
    cursor.execute(
        """
        SELECT p.name, s.set_id, l.choice, s.response_ids[l.chosen_index + 1]
        FROM labels l JOIN showings s ON s.id = l.showing_id JOIN people p ON p.id = l.person_id
        WHERE s.row_id IS NULL OR l.seconds IS NOT NULL OR p.imported_as <> p.name
        """
    )
    outcomes_in_app = set(cursor.fetchall())
    occurrences = Counter[tuple]()
    by_row_id = {}
    for label in labels:
        outcome = label.outcome
        if outcome not in outcomes_in_app:
            # Counting equal rows keeps "A, then B, then A again" from ending on B.
            occurrences[outcome] += 1
            row_id = content_id("\0".join(map(str, outcome)), occurrences[outcome])
            by_row_id[row_id] = label
    return by_row_id


def _person_ids(cursor: Cursor, origin: people.Origin) -> dict[str, int]:
    """Ids by the names in files, which never attach to somebody who typed the same in a browser."""
    cursor.execute("SELECT imported_as, id FROM people WHERE origin = ?", [origin])
    return dict(cursor.fetchall())


def _insert_people(cursor: Cursor, names: list[str], origin: people.Origin) -> int:
    known = _person_ids(cursor, origin)
    new_names = [name for name in dict.fromkeys(names) if name not in known]
    taken = people.names(cursor)
    count = len(new_names)
    columns = {
        "name": [people.unique_name(name, taken) for name in new_names],
        "imported_as": new_names,
        "secret": [people.new_secret() for _ in new_names],
        "role": pa.repeat("annotator", count),
        "origin": pa.repeat(origin, count),
        "created_at": pa.repeat(now(), count),
    }
    insert(cursor, "people", columns)
    return count


def _next_ids(cursor: Cursor, sequence: str, count: int) -> np.ndarray:
    cursor.execute(f"SELECT nextval('{sequence}') AS id FROM range(?)", [count])
    return np.sort(cursor.fetchnumpy()["id"])


def _reason(row: Row) -> str:
    """Why a pair was shown, if our own export says so. Held-out figures depend on it."""
    if row.kept and "labelled_at" in row.kept.of_row:
        return next(
            (reason for reason in IN_APP if reason == row.kept.of_row.get("reason")), "imported"
        )
    return "imported"


def _insert_labels(cursor: Cursor, by_row_id: dict[int, Label], person_ids: dict[str, int]) -> None:
    labels = list(by_row_id.values())
    count = len(labels)
    times = pa.repeat(now(), count)
    showing_ids = _next_ids(cursor, "showing_ids", count)
    annotator_ids = pa.array([person_ids[label.name] for label in labels], pa.int32())
    showing_columns = {
        "id": showing_ids,
        "person_id": annotator_ids,
        "set_id": [label.item.set_id for label in labels],
        "response_ids": [label.item.response_ids for label in labels],
        "reason": [_reason(label.row) for label in labels],
        "row_id": list(by_row_id),
        "shown_at": times,
    }
    insert(cursor, "showings", showing_columns)
    label_columns = {
        "id": _next_ids(cursor, "label_ids", count),
        "person_id": annotator_ids,
        "showing_id": showing_ids,
        "choice": [label.row.choice for label in labels],
        "chosen_index": [label.row.chosen_index for label in labels],
        "comment": [label.row.comment for label in labels],
        "created_at": times,
    }
    insert(cursor, "labels", label_columns)


# The record of an import


def _next_number(cursor: Cursor) -> int:
    return cursor.execute("SELECT coalesce(max(id), 0) + 1 FROM imports").fetchall()[0][0]


def _insert_statements(
    cursor: Cursor, number: int, batch: Batch, labels: dict[int, Label], person_ids: dict[str, int]
) -> None:
    """Note everything that the import stated, with the columns that it keeps."""
    items = batch.items
    item_columns = {
        "import_id": _repeated(number, len(items)),
        "question_id": [item.question_id for item in items],
        "set_id": [item.set_id for item in items],
        "response_ids": pa.array([item.response_ids for item in items], pa.list_(pa.int64())),
    }
    label_columns = {
        "import_id": _repeated(number, len(labels)),
        "person_id": [person_ids[label.name] for label in labels.values()],
        "row_id": list(labels),
    }
    if any(row.kept for item in items for row in item.rows):
        item_columns["own_ids"] = pa.array(map(kept.own_ids, items), pa.list_(pa.string()))
        item_columns["kept"] = list(map(kept.dump_item, items))
        label_columns["kept"] = [kept.dump_label(row, item) for row, _, item in labels.values()]
    insert(cursor, "import_items", item_columns)
    insert(cursor, "import_labels", label_columns)


def _record(cursor: Cursor, number: int, source: str, added: Added, version: int | None) -> bool:
    """Put an import on record, unless it only repeats earlier ones, and say whether it is."""
    changed = added.changes_questions or added.labels or added.excluded or added.features
    if changed or _keeps_more(cursor, number):
        cursor.execute(
            "INSERT INTO imports VALUES (?, ?, ?, ?, ?, ?, ?, false)",
            [number, source, added.questions, added.responses, added.labels, version, now()],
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
