"""List a study's imports, and undo one.

What another import also stated stays, and so does whatever a label given in the app rests on.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from fast_core.errors import StudioError
from storage import edits, erasing, people
from storage.database import Cursor
from storage.study import STYLE_MODELS, Study, now


@dataclass(frozen=True)
class PastImport:
    number: int
    source: str
    imported_at: str  # In UTC.
    questions: int  # This and the next two count what was new.
    responses: int
    labels: int
    edits: int
    features: bool  # Whether it brought a set of them.


@dataclass(frozen=True)
class Removal:
    """What goes when an import is undone, and what stays though the import stated it."""

    number: int
    source: str
    questions: int
    responses: int
    people: int
    labels: int
    adapters: int  # Those people's.
    edits: int
    features: bool
    shared_labels: int  # Another import has them too, or their person has changed them in the app.
    labelled_questions: int  # In the app.
    person_ids: tuple[int, ...]


def imports(study: Study) -> list[PastImport]:
    records = study.records(
        """
        SELECT id AS number, source, strftime(imported_at, '%Y-%m-%d %H:%M') AS imported_at,
               questions, responses, labels, feature_set IS NOT NULL AS features,
               (SELECT count(*) FROM edits WHERE import_id = imports.id) AS edits
        FROM imports WHERE NOT undone ORDER BY id
        """
    )
    return [PastImport(**record) for record in records]


# Temporary tables, each made from those above it. Simulated people's labels hold nothing back.
_PLAN = {
    "stated": "SELECT * FROM import_items WHERE import_id = $number",
    "going_labels": """
        SELECT id, person_id FROM showings
        WHERE row_id IN (
            SELECT row_id FROM import_labels GROUP BY 1 HAVING bool_and(import_id = $number)
        ) AND id IN (SELECT showing_id FROM labels GROUP BY 1 HAVING count(*) = 1)
    """,
    "labelled": """
        SELECT s.person_id, r.question_id, s.set_id, s.response_ids
        FROM showings s LEFT JOIN responses r ON r.id = s.response_ids[1]
        WHERE s.id IN (SELECT showing_id FROM labels EXCEPT SELECT id FROM going_labels)
          AND s.person_id NOT IN (SELECT id FROM people WHERE origin = 'simulated')
    """,
    "needed": """
        SELECT question_id, set_id, response_ids FROM import_items WHERE import_id <> $number
        UNION ALL SELECT question_id, set_id, response_ids FROM labelled
    """,
    "going_questions": """
        SELECT id FROM questions WHERE import_id IS NOT NULL
        AND id IN (SELECT question_id FROM stated EXCEPT SELECT question_id FROM needed)
    """,
    "going_responses": """
        SELECT id FROM responses
        WHERE question_id IN (FROM going_questions) OR import_id IS NOT NULL AND id IN (
            SELECT unnest(response_ids) FROM stated EXCEPT SELECT unnest(response_ids) FROM needed
        )
    """,
    "going_sets": """
        SELECT id FROM response_sets WHERE import_id IS NOT NULL
        AND id IN (SELECT set_id FROM stated EXCEPT SELECT set_id FROM needed)
        UNION SELECT id FROM (SELECT id, unnest(response_ids) AS response FROM response_sets)
        WHERE response IN (FROM going_responses)
    """,
    "going_showings": """
        SELECT id FROM going_labels
        UNION SELECT id FROM (SELECT id, unnest(response_ids) AS response FROM showings)
        WHERE response IN (FROM going_responses)
    """,
    "going_people": """
        SELECT person_id AS id FROM import_labels GROUP BY 1 HAVING bool_and(import_id = $number)
        EXCEPT SELECT person_id FROM labelled
    """,
}
_DELETIONS = (
    "labels WHERE showing_id IN (FROM going_showings)",
    "showings WHERE id IN (FROM going_showings)",
    "response_sets WHERE id IN (FROM going_sets)",
    "responses WHERE id IN (FROM going_responses)",
    "questions WHERE id IN (FROM going_questions)",
    "edits WHERE target IN (FROM going_questions UNION FROM going_responses)",
    "pool WHERE prompt NOT IN (SELECT prompt FROM questions) AND EXISTS (FROM going_questions)",
)


def _find(study: Study, number: int) -> PastImport:
    past = {one.number: one for one in imports(study)}
    if number not in past:
        known = f"Its imports are {', '.join(map(str, past))}." if past else "It has none."
        raise StudioError(f"This study has no import {number}. {known}")
    return past[number]


def _plan(cursor: Cursor, past: PastImport) -> Removal:
    for table, query in _PLAN.items():
        parameters = {"number": past.number} if "$number" in query else {}
        cursor.execute(f"CREATE TEMP TABLE {table} AS {query}", parameters)

    def count(rows: str) -> int:
        return cursor.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]

    person_ids = tuple(person for (person,) in cursor.execute("FROM going_people").fetchall())
    labels = count("going_labels")
    return Removal(
        number=past.number,
        source=past.source,
        questions=count("going_questions"),
        responses=count("going_responses"),
        people=len(person_ids),
        labels=labels,
        adapters=count("adapters WHERE person_id IN (FROM going_people)"),
        edits=past.edits,
        features=past.features,
        shared_labels=count(f"import_labels WHERE import_id = {past.number}") - labels,
        labelled_questions=count(
            "(SELECT question_id FROM stated INTERSECT SELECT question_id FROM labelled "
            f"EXCEPT SELECT question_id FROM import_items WHERE import_id <> {past.number} "
            "EXCEPT SELECT id FROM questions WHERE import_id IS NULL)"
        ),
        person_ids=person_ids,
    )


def preview(study: Study, number: int) -> Removal:
    past = _find(study, number)
    with study.cursor() as cursor:
        cursor.begin()
        return _plan(cursor, past)


def undo(study: Study, number: int) -> Removal:
    """Undo an import, all or nothing. As with an erasure, what goes leaves the file too."""
    past = _find(study, number)
    try:
        with study.erasing() as erasure:
            cursor = erasure.cursor
            removal = _plan(cursor, past)
            if removal.responses or removal.edits:
                _remove_style_models(study, since=past.imported_at)
            edits.take_back(cursor, number)
            _take_back_features(cursor, number)
            for rows in _DELETIONS:
                cursor.execute(f"DELETE FROM {rows}")
            erasing.remove_people(study, erasure, removal.person_ids)
            cursor.execute("DELETE FROM import_items WHERE import_id = ?", [number])
            cursor.execute("DELETE FROM import_labels WHERE import_id = ?", [number])
            cursor.execute("UPDATE imports SET undone = true, source = '' WHERE id = ?", [number])
    finally:
        people.forget(study)
    return removal


def _remove_style_models(study: Study, since: str) -> None:
    """Delete those that may have been taught from an import's texts. Each goes whole."""
    imported = datetime.fromisoformat(since).replace(tzinfo=UTC).timestamp()
    with study.scratch.inside() as doomed:
        for folder in study.folder.glob(f"{STYLE_MODELS}/*"):
            if folder.suffix != ".partial" and folder.stat().st_mtime >= imported:
                folder.rename(doomed / folder.name)


def _take_back_features(cursor: Cursor, number: int) -> None:
    """Restore the set that the import replaced, and stop counting its responses as discovered on.

    A set that rests on no responses is found afresh when it is next needed.
    """
    cursor.execute(
        """
        INSERT INTO feature_sets
        SELECT brought.version + 1, coalesce(earlier.features, '[]'), coalesce(earlier.notes, '[]'),
               CASE WHEN earlier.version IS NULL THEN 0 ELSE earlier.responses END, ?
        FROM (SELECT max(version) AS version FROM feature_sets) brought
        LEFT JOIN feature_sets earlier ON earlier.version = brought.version - 1
        WHERE brought.version = (SELECT feature_set FROM imports WHERE id = ?)
        """,
        [now(), number],
    )
    cursor.execute(
        """
        UPDATE feature_sets SET responses = responses - (
            SELECT count(*)
            FROM (SELECT id, row_number() OVER (ORDER BY rowid) AS place FROM responses)
            WHERE place <= feature_sets.responses AND id IN (FROM going_responses)
        )
        """
    )
