"""Store an import's private rows as their people's feedback, and give its labels back."""

import json
from collections.abc import Sequence

import pyarrow as pa

from fast_core.data import Columns, Feedback, Metadata, Row
from storage import erasing, feedback, imported_labels
from storage.batches import UNNAMED
from storage.database import Cursor, insert
from storage.files.metadata import as_columns
from storage.imported_labels import LabelCounts
from storage.questions import load_prompt
from storage.study import Study

# A pick has 1 for its answer and 0 for the others. These give one rating to all.
TIES = {"tie": 1.0, "both_bad": 0.0}


def _as_feedback(row: Row) -> Feedback:
    assert row.private
    if row.choice:
        places = range(len(row.responses))
        ratings = tuple(TIES.get(row.choice, float(at == row.chosen_index)) for at in places)
    else:
        ratings = () if row.rating is None else (row.rating,)
    return Feedback(row.private, row.prompt, row.responses, ratings)


def add(cursor: Cursor, rows: Sequence[Row], number: int | None, counts: LabelCounts) -> None:
    """Add the rows, if they or the rest of their import change anything, and count the new ones.

    Those that the study has are then stored again, to outlast an earlier import's undoing.
    """
    last = {}  # By person and key.
    for row in rows:
        given = _as_feedback(row)
        last[row.annotator or UNNAMED, given.key] = given, row
    erased = set(erasing.erased_among(cursor, ((name, key, "") for name, key in last)))
    counts.erased = sorted({*counts.erased, *erased})
    last = {(name, key): last[name, key] for name, key in last if name not in counts.erased}
    ids = imported_labels.people_called(cursor, (name for name, _ in last), counts)

    cursor.execute(
        "SELECT person_id, key, arg_max(digest, id) FROM feedback GROUP BY 1, 2, import_id IS NULL"
    )
    stored = set(cursor.fetchall())
    records = []
    for (name, key), (given, row) in last.items():
        record = feedback.as_columns(ids[name], given)
        kept = as_columns(row.kept or Metadata()) | (
            {"comment": row.comment} if row.comment else {}
        )
        records.append(record | {"import_id": number, "kept": json.dumps(kept)})
        if (ids[name], key, record["digest"]) in stored:
            counts.known += 1
            continue
        counts.private += 1
        counts.labels += len(given.answers) > 1
        counts.ratings += len(given.answers) == 1
        counts.statements += not given.answers
    if records and (counts.private or counts.labels):
        insert(cursor, "feedback", pa.Table.from_pylist(records).to_pydict())
        feedback.check_statements(cursor, [ids[name] for name, _ in last])


def label_rows(study: Study) -> list[tuple[Row, Columns]]:
    """The private labels that files brought, each with its other columns. Nothing else leaves."""
    found = study.rows(
        "SELECT p.name, kind, prompt, answers, ratings, kept FROM current_feedback f "
        "JOIN people p ON p.id = person_id "
        "WHERE import_id NOT NULL AND len(answers) > 1 ORDER BY f.id"
    )
    rows = []
    for name, kind, prompt, answers, ratings, kept in found:
        columns = json.loads(kept)
        is_pick = len(set(ratings)) > 1
        row = Row(
            prompt=load_prompt(prompt),
            responses=tuple(answers),
            annotator=name,
            choice="pick" if is_pick else "tie" if ratings[0] else "both_bad",
            chosen_index=ratings.index(1) if is_pick else None,
            comment=columns.pop("comment", ""),
            private=kind,
        )
        rows.append((row, columns))
    return rows
