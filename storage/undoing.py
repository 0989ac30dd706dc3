"""List a study's imports, and undo one.

What another import also stated stays. No click is lost either: texts that were labelled in the app
leave the study, but stay in its file for the export of those labels.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa

from fast_core.data import content_id
from fast_core.errors import StudioError
from fast_core.features import Feature, with_unique_names
from storage import edits, erasing, features, feedback, people
from storage.database import Cursor
from storage.features import FeatureSet
from storage.questions import BUILT_IN
from storage.study import STYLE_MODELS, Study

UNDONE = "An import was undone, and the features that came of it were removed."

# Each gives the texts of one kind that go, in every wording that they have had.
_GOING = """
    (SELECT {column} FROM {table} WHERE id IN (FROM going_{table})
     UNION SELECT old FROM edits WHERE kind = '{kind}' AND target IN (FROM going_{table})
     UNION SELECT new FROM edits WHERE kind = '{kind}' AND import_id = $number
     EXCEPT SELECT {column} FROM {table} WHERE id NOT IN (FROM going_{table})
        AND id NOT IN (SELECT target FROM edits WHERE kind = '{kind}' AND import_id = $number))
"""
_GOING_PROMPTS = _GOING.format(table="questions", column="prompt", kind="prompt")
_GOING_RESPONSES = _GOING.format(table="responses", column="text", kind="response")


def forget_import(study: Study, cursor: Cursor, number: int) -> None:
    """Call this in the undoing's transaction, while the import's rows and edits are still there.

    The tables `going_questions` and `going_responses` hold the ids of those that leave the study.
    """
    numbered = {"number": number}
    texts = {_one_line(text) for (text,) in cursor.execute(_GOING_RESPONSES, numbered).fetchall()}
    history = features.versions(cursor)
    lost_features = _forget_features(cursor, history, number, texts)
    # A response may have come with an earlier import, or have been written for an imported prompt.
    [(since,)] = cursor.execute(
        """
        SELECT min(imported_at) FROM imports WHERE id IN (
            SELECT import_id FROM questions WHERE id IN (FROM going_questions)
            UNION SELECT import_id FROM responses WHERE id IN (FROM going_responses)
            UNION SELECT import_id FROM edits
            WHERE import_id = $number AND kind IN ('prompt', 'response')
        ) OR id = $number AND $lost_features
        """,
        numbered | {"lost_features": lost_features},
    ).fetchall()
    if since is None:
        return
    for table in ("candidates", "trials"):
        cursor.execute(f"DELETE FROM {table} WHERE prompt IN {_GOING_PROMPTS}", numbered)
    for table in ("benchmark", "benchmark_runs"):
        cursor.execute(f"DELETE FROM {table} WHERE (created_at < ?) IS NOT TRUE", [since])
    cursor.execute("DELETE FROM scores WHERE response_id IN (FROM going_responses)")
    _forget_embeddings(cursor, history, texts)
    _remove_models(study, cursor, since)


def _one_line(text: str) -> str:
    """A text as the box for a feature's examples gives it back."""
    return " ".join(text.split())


def _forget_features(
    cursor: Cursor, history: Sequence[FeatureSet], number: int, texts: set[str]
) -> bool:
    """Clean every version of the features, and say whether any was changed."""
    imported = dict(
        cursor.execute("SELECT id, feature_set FROM imports WHERE NOT undone").fetchall()
    )
    own_version = imported.pop(number)
    going_share = _discount_responses(cursor)
    first_version: dict[Hashable, int] = {}  # By identity, and by exact wording.
    for one in history:
        for feature in one.features:
            first_version.setdefault(feature.identity, one.version)
            first_version.setdefault(feature, one.version)
    others = {
        feature for one in history if one.version in imported.values() for feature in one.features
    }

    query = (
        "SELECT feature_key FROM scores WHERE device = ? AND response_id IN (FROM going_responses)"
    )
    from_columns = {key for (key,) in cursor.execute(query, [features.FROM_FILE]).fetchall()}

    def share_of(feature: Feature) -> float:
        return going_share.get(first_version[feature.identity], 0)

    def left_of(feature: Feature) -> Feature | None:
        if feature in others:  # Another import states it too.
            return feature
        if own_version in (first_version[feature], first_version[feature.identity]):
            return None
        if feature.source == "language model" and share_of(feature) >= 0.5:
            return None
        if feature.key in from_columns or (not feature.named and share_of(feature) > 0):
            return None
        low, high = (
            tuple(text for text in examples if _one_line(text) not in texts)
            for examples in (feature.low_examples, feature.high_examples)
        )
        if feature.source == "catalogue" or (low, high) == feature.ends:
            return feature
        if not feature.named:  # It is nothing but its examples.
            return None
        if not (low and high):
            low = high = ()
        return replace(feature, low_examples=low, high_examples=high)

    changed = {
        feature for one in history for feature in one.features if left_of(feature) != feature
    }
    for one in history:
        named_in_notes = not one.restores and one.responses is None
        if one.version == own_version or (
            named_in_notes and any(feature.name in " ".join(one.notes) for feature in changed)
        ):
            features.set_notes(cursor, one.version, [UNDONE])
        if changed.intersection(one.features):
            _rewrite(cursor, one, left_of)

    cleaned = {one.version: one for one in features.versions(cursor)}
    if history:
        left = cleaned[history[-1].version].features
        replaced = cleaned.get(own_version - 1) if own_version else None
        if replaced and own_version == history[-1].version:
            responses = 0 if any(map(share_of, history[-2].features)) else replaced.responses
            note = features.RESTORED.format(replaced.version)
            features.add_version(cursor, replaced.features, [note], responses)
        elif changed.intersection(history[-1].features) or any(map(share_of, history[-1].features)):
            if replaced and max(filter(None, imported.values()), default=0) < own_version:
                present = {feature.identity for feature in left}
                back = [feature for feature in replaced.features if feature.identity not in present]
                left = with_unique_names([*left, *back])
            # A set that was found on no responses is outgrown, so discovery runs when next needed.
            features.add_version(cursor, left, [UNDONE], responses=0)

    keys = {feature.key for feature in changed}
    keys -= {feature.key for one in cleaned.values() for feature in one.features}
    for table in ("scores", "corrections"):
        query = f"DELETE FROM {table} WHERE feature_key IN (SELECT unnest(?::BIGINT[]))"
        cursor.execute(query, [list(keys)])
    return bool(changed)


def _discount_responses(cursor: Cursor) -> dict[int, float]:
    """Stop counting the going responses among those that each version was found on.

    Return, by version, their share of the ones that are not built in.
    """
    cursor.execute(
        """
        CREATE TEMP TABLE found_on AS
        SELECT version, count_if(id IN (FROM going_responses)) AS going,
               count_if(author IS DISTINCT FROM ?) AS not_built_in
        FROM feature_sets, (SELECT id, author, row_number() OVER (ORDER BY rowid) AS place
                            FROM responses WHERE id NOT IN (FROM undone_responses))
        WHERE place <= feature_sets.responses GROUP BY version HAVING going > 0
        """,
        [BUILT_IN],
    )
    cursor.execute(
        "UPDATE feature_sets SET responses = responses - going FROM found_on "
        "WHERE found_on.version = feature_sets.version"
    )
    cursor.execute("SELECT version, going / greatest(going, not_built_in) FROM found_on")
    return dict(cursor.fetchall())


def _rewrite(cursor: Cursor, old: FeatureSet, left_of: Callable[[Feature], Feature | None]) -> None:
    """Clean one version, and keep the weights that were saved for it in step with its features."""
    left = [*map(left_of, old.features)]
    features.set_features(cursor, old.version, [*filter(None, left)])
    places = [place for place, feature in enumerate(left, 1) if feature]

    def select(*columns: str) -> str:
        return ", ".join(f"{name} = list_select({name}, {places}::BIGINT[])" for name in columns)

    theirs = f"feature_set = {old.version}"
    cursor.execute(
        f"UPDATE adapters SET {select('weights')} "
        f"WHERE profile_id IN (SELECT id FROM profiles WHERE {theirs})"
    )
    cursor.execute(
        f"UPDATE profiles SET {select('weights', 'intervals', 'centre', 'deviation')} "
        f"WHERE {theirs}"
    )


def _forget_embeddings(cursor: Cursor, history: Sequence[FeatureSet], texts: set[str]) -> None:
    """An embedding's id does not say which text it is of, so only those that surely stay do."""
    embedders = {
        feature.model
        for one in history
        for feature in one.features
        if feature.scorer == "embedding"
    }
    cursor.execute("SELECT text FROM responses WHERE id NOT IN (FROM going_responses)")
    staying = [text for (text,) in cursor.fetchall() if _one_line(text) not in texts]
    ids = [content_id(embedder, text) for embedder in embedders for text in staying]
    cursor.register("staying", pa.table({"id": pa.array(ids, pa.int64())}))
    cursor.execute("DELETE FROM embeddings WHERE id NOT IN (FROM staying)")
    cursor.unregister("staying")


def _remove_models(study: Study, cursor: Cursor, since: datetime) -> None:
    """Delete the style models and unfinished tuning that are newer than the texts, each whole."""
    folders = [*study.folder.glob(f"{STYLE_MODELS}/*")]
    folders += map(study.checkpoint_folder, people.ids(cursor))
    with study.scratch.inside() as doomed:
        for folder in folders:
            if folder.exists() and folder.stat().st_mtime >= since.replace(tzinfo=UTC).timestamp():
                folder.rename(doomed / folder.name)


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
        SELECT id, person_id FROM presentations
        WHERE row_id IN (
            SELECT row_id FROM import_labels GROUP BY 1 HAVING bool_and(import_id = $number)
        ) AND id IN (SELECT presentation_id FROM labels GROUP BY 1 HAVING count(*) = 1)
    """,
    "labelled": """
        SELECT id, person_id FROM presentations
        WHERE id IN (SELECT presentation_id FROM labels EXCEPT SELECT id FROM going_labels)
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
    "presenting_them": """
        SELECT DISTINCT id FROM (SELECT id, unnest(response_ids) AS response FROM presentations)
        WHERE response IN (FROM going_responses)
    """,
    "going_presentations": """
        SELECT id FROM going_labels UNION (FROM presenting_them EXCEPT SELECT id FROM labelled)
    """,
    "going_feedback": """
        SELECT person_id, digest FROM feedback
        GROUP BY ALL HAVING bool_and(coalesce(import_id, 0) = $number)
    """,
    "going_people": """
        SELECT person_id AS id FROM (
            SELECT person_id, import_id FROM import_labels
            UNION SELECT person_id, coalesce(import_id, 0) FROM feedback
        ) GROUP BY 1 HAVING bool_and(import_id = $number)
        EXCEPT SELECT person_id FROM labelled EXCEPT SELECT id FROM people WHERE origin = 'api'
    """,
}
_CHANGES = (
    "DELETE FROM labels WHERE presentation_id IN (FROM going_presentations)",
    "DELETE FROM presentations WHERE id IN (FROM going_presentations)",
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
        labels=labels + count("going_feedback"),
        adapters=count("adapters WHERE person_id IN (FROM going_people)"),
        edits=past.edits,
        features=past.features,
        shared_labels=count(f"import_labels WHERE import_id = {past.number}") - labels,
        labels_set_aside=count(
            "current_labels WHERE presentation_id IN "
            "(FROM presenting_them INTERSECT SELECT id FROM labelled)"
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
            forget_import(study, cursor, number)
            edits.take_back(cursor, number)
            for change in _CHANGES:
                cursor.execute(change)
            feedback.delete(cursor, "import_id = $1", [number])
            erasing.remove_people(study, erasure, removal.person_ids)
            erasing.remove_undone_texts(cursor)
            cursor.execute("DELETE FROM import_items WHERE import_id = ?", [number])
            cursor.execute("DELETE FROM import_labels WHERE import_id = ?", [number])
            cursor.execute("UPDATE imports SET undone = true, source = '' WHERE id = ?", [number])
    finally:
        people.forget(study)
    return removal
