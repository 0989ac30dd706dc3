"""List a study's imports, and undo one.

What another import also stated stays. No click is lost either: texts that were labelled in the app
leave the study, but stay in its file for the export of those labels.
"""

from dataclasses import dataclass

from fast_core.errors import StudioError
from storage import edits, erasing, forgetting, people
from storage.database import Cursor
from storage.study import Study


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
    labels_set_aside: int  # Given in the app, on responses that go.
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
        SELECT id, person_id FROM showings
        WHERE id IN (SELECT showing_id FROM labels EXCEPT SELECT id FROM going_labels)
          AND person_id NOT IN (SELECT id FROM people WHERE origin = 'simulated')
    """,
    "needed": "SELECT * FROM import_items WHERE import_id <> $number",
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
    """,
    "showing_them": """
        SELECT DISTINCT id FROM (SELECT id, unnest(response_ids) AS response FROM showings)
        WHERE response IN (FROM going_responses)
    """,
    "going_showings": """
        SELECT id FROM going_labels UNION (FROM showing_them EXCEPT SELECT id FROM labelled)
    """,
    "going_people": """
        SELECT person_id AS id FROM import_labels GROUP BY 1 HAVING bool_and(import_id = $number)
        EXCEPT SELECT person_id FROM labelled
    """,
}
_CHANGES = (
    "DELETE FROM labels WHERE showing_id IN (FROM going_showings)",
    "DELETE FROM showings WHERE id IN (FROM going_showings)",
    "DELETE FROM response_sets WHERE id IN (FROM going_sets)",
    "UPDATE questions SET undone = true WHERE id IN (FROM going_questions)",
    # What a model wrote here goes with its question, and comes back with it.
    "UPDATE responses SET undone = true WHERE id IN (FROM going_responses) AND import_id NOT NULL",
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
        labels_set_aside=count(
            "current_labels WHERE showing_id IN "
            "(FROM showing_them INTERSECT SELECT id FROM labelled)"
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
            upgraded_since = (
                "FROM migrations, imports WHERE imports.id = ? AND applied_at >= imported_at"
            )
            if cursor.execute(upgraded_since, [number]).fetchall():
                erasing.remove_upgrade_backups(study)
            forgetting.forget_import(study, cursor, number)
            edits.take_back(cursor, number)
            for change in _CHANGES:
                cursor.execute(change)
            erasing.remove_people(study, erasure, removal.person_ids)
            erasing.remove_undone_texts(cursor)
            cursor.execute("DELETE FROM import_items WHERE import_id = ?", [number])
            cursor.execute("DELETE FROM import_labels WHERE import_id = ?", [number])
            cursor.execute("UPDATE imports SET undone = true, source = '' WHERE id = ?", [number])
    finally:
        people.forget(study)
    return removal
