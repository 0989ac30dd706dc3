"""Feature sets, and the caches of scores and embeddings.

An edit makes the next version of a set, and only undoing an import changes a stored one. The
caches are keyed by content, so nothing in them goes stale.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from fast_core.data import Rated
from fast_core.features import Feature, from_dict
from storage.database import Cursor, fetch_records, insert
from storage.study import Study, now

# The first note of a version that copies an earlier one. It is read back, so never reword it.
RESTORED = "Went back to feature set {}."
FROM_FILE = "the imported file"  # In place of the device, for a score that a column gave.


@dataclass(frozen=True)
class FeatureSet:
    version: int
    features: tuple[Feature, ...]
    notes: tuple[str, ...]
    # How many the study held at discovery. None if a person edited or imported the set.
    responses: int | None

    @property
    def restores(self) -> int | None:
        """The earlier version that this one is a copy of, if it is one."""
        match = re.match(RESTORED.format(r"(\d+)"), " ".join(self.notes))
        return int(match[1]) if match else None


def _dump(features: Sequence[Feature]) -> str:
    return json.dumps([asdict(feature) for feature in features])


def add_version(
    cursor: Cursor, features: Sequence[Feature], notes: Sequence[str], responses: int | None = None
) -> int:
    cursor.execute(
        "INSERT INTO feature_sets SELECT coalesce(max(version), 0) + 1, ?, ?, ?, ? "
        "FROM feature_sets RETURNING version",
        [_dump(features), json.dumps(list(notes)), responses, now()],
    )
    return cursor.fetchall()[0][0]


def save(
    study: Study, features: Sequence[Feature], notes: Sequence[str], responses: int | None = None
) -> FeatureSet:
    """Store the features as the next version."""
    with study.transaction() as cursor:
        version = add_version(cursor, features, notes, responses)
    return FeatureSet(
        version=version, features=tuple(features), notes=tuple(notes), responses=responses
    )


def restore(study: Study, old: FeatureSet) -> FeatureSet:
    """Store a copy of an earlier version as the next. A discovery's notes on its scorer stay."""
    notes = [RESTORED.format(old.version)]
    if old.responses is not None:
        notes += old.notes[1:] if old.restores else old.notes
    return save(study, old.features, notes, old.responses)


def _feature_set(record: dict) -> FeatureSet:
    return FeatureSet(
        version=record["version"],
        features=tuple(map(from_dict, json.loads(record["features"]))),
        notes=tuple(json.loads(record["notes"])),
        responses=record["responses"],
    )


def load(study: Study, version: int | None = None) -> FeatureSet | None:
    """Load that version, or the latest."""
    records = study.records(
        "SELECT * FROM feature_sets "
        "WHERE version = coalesce(?, version) ORDER BY version DESC LIMIT 1",
        [version],
    )
    return _feature_set(records[0]) if records else None


def versions(cursor: Cursor) -> list[FeatureSet]:
    """Load every version, oldest first."""
    cursor.execute("SELECT * FROM feature_sets ORDER BY version")
    return [*map(_feature_set, fetch_records(cursor))]


def history(study: Study) -> list[FeatureSet]:
    with study.cursor() as cursor:
        return versions(cursor)


def set_features(cursor: Cursor, version: int, features: Sequence[Feature]) -> None:
    query = "UPDATE feature_sets SET features = ? WHERE version = ?"
    cursor.execute(query, [_dump(features), version])


def set_notes(cursor: Cursor, version: int, notes: Sequence[str]) -> None:
    query = "UPDATE feature_sets SET notes = ? WHERE version = ?"
    cursor.execute(query, [json.dumps(notes), version])


def has_labels_resting(study: Study, feature_set: FeatureSet) -> bool:
    """Whether a label is on a response that the set was found on, or that was scored on it.

    Labels on retired questions count, as they come back with their question.
    """
    return study.value(
        """
        SELECT EXISTS (
            SELECT unnest(response_ids) FROM current_labels WHERE choice <> 'skip'
            INTERSECT (
                (SELECT id FROM responses ORDER BY rowid LIMIT ?)
                UNION ALL
                SELECT response_id FROM scores WHERE feature_key IN (SELECT unnest(?::BIGINT[]))
            )
        )
        """,
        [feature_set.responses or 0, [feature.key for feature in feature_set.features]],
    )


def load_scores(
    study: Study, keys: Sequence[int], response_ids: np.ndarray
) -> tuple[Rated, np.ndarray, np.ndarray]:
    """Load scores, a row per response and a column per feature key, with two masks.

    The first marks those never asked for, which are NaN. The second marks those to ask for again:
    the ones that a judge did not give, which are NaN too, and the provisional ones.
    """
    distinct_ids, row_of_id = np.unique(response_ids, return_inverse=True)
    distinct_keys, column_of_key = np.unique(np.array(keys, dtype=np.int64), return_inverse=True)
    rows = pa.table({"response_id": distinct_ids, "row": np.arange(len(distinct_ids))})
    columns = pa.table({"feature_key": distinct_keys, "col": np.arange(len(distinct_keys))})
    with study.cursor() as cursor:
        cursor.register("wanted", rows)
        cursor.register("keys", columns)
        stored = cursor.execute(
            'SELECT "row", col, value, cut, provisional FROM scores '
            "JOIN keys USING (feature_key) JOIN wanted USING (response_id)"
        ).fetchnumpy()
    values = np.full((len(distinct_ids), len(distinct_keys)), np.nan, np.float32)
    values[stored["row"], stored["col"]] = stored["value"]
    unasked = np.ones(values.shape, bool)
    unasked[stored["row"], stored["col"]] = False
    unsettled = np.zeros(values.shape, bool)
    unsettled[stored["row"], stored["col"]] = stored["provisional"] | np.isnan(stored["value"])
    cut = np.zeros(len(distinct_ids), bool)
    cut[stored["row"][stored["cut"]]] = True
    cells = np.ix_(row_of_id, column_of_key)
    return Rated(values[cells], cut[row_of_id]), unasked[cells], unsettled[cells]


def save_scores(
    study: Study,
    keys: Sequence[int],
    response_ids: np.ndarray,
    rated: Rated,
    device: str,
    replacing: bool = False,
) -> None:
    columns = {
        "feature_key": np.tile(np.array(keys, dtype=np.int64), len(response_ids)),
        "response_id": np.repeat(response_ids, len(keys)),
        "value": rated.values.ravel(),
        "cut": np.repeat(rated.cut, len(keys)),
        "device": pa.repeat(device, rated.values.size),
    }
    with study.transaction() as cursor:
        if replacing:
            cursor.execute(
                "DELETE FROM scores WHERE feature_key IN (SELECT unnest(?::BIGINT[])) "
                "AND response_id IN (SELECT unnest(?::BIGINT[]))",
                [list(keys), response_ids.tolist()],
            )
        insert(cursor, "scores", columns)


def score_devices(study: Study, keys: Sequence[int]) -> list[str]:
    """The devices on which these features' scores were computed."""
    query = (
        "SELECT DISTINCT device FROM scores "
        "WHERE feature_key IN (SELECT unnest(?::BIGINT[])) ORDER BY device"
    )
    return [device for (device,) in study.rows(query, [list(keys)])]


def load_embeddings(study: Study, ids: Sequence[int]) -> dict[int, tuple[np.ndarray, bool]]:
    """Each stored text's vector, and whether the text was cut, by its id."""
    with study.cursor() as cursor:
        cursor.register("wanted", pa.table({"id": pa.array(set(ids), pa.int64())}))
        cursor.execute("SELECT id, vector, cut FROM embeddings JOIN wanted USING (id)")
        rows = cursor.fetchall()
    return {text_id: (np.frombuffer(vector, "<f4"), cut) for text_id, vector, cut in rows}


def save_embeddings(study: Study, ids: Sequence[int], embedded: Rated) -> None:
    vectors = [vector.tobytes() for vector in embedded.values.astype("<f4")]
    with study.transaction() as cursor:
        insert(cursor, "embeddings", {"id": list(ids), "vector": vectors, "cut": embedded.cut})
