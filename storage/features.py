"""Versioned feature sets. A set is never changed: an edit makes the next version."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from fast_core.features import Feature, from_dict
from storage.study import Study, now


@dataclass(frozen=True)
class FeatureSet:
    version: int
    features: tuple[Feature, ...]
    notes: tuple[str, ...]
    # How many the study held at discovery. None once a person has edited the set.
    responses: int | None


def save(
    study: Study, features: Sequence[Feature], notes: Sequence[str], responses: int | None = None
) -> FeatureSet:
    """Store the features as the next version."""
    features_json = json.dumps([asdict(feature) for feature in features])
    [(version,)] = study.write(
        "INSERT INTO feature_sets SELECT coalesce(max(version), 0) + 1, ?, ?, ?, ? "
        "FROM feature_sets RETURNING version",
        [features_json, json.dumps(list(notes)), responses, now()],
    )
    return FeatureSet(
        version=version, features=tuple(features), notes=tuple(notes), responses=responses
    )


def load(study: Study, version: int | None = None) -> FeatureSet | None:
    """Load that version, or the latest."""
    records = study.records(
        "SELECT version, features, notes, responses FROM feature_sets "
        "WHERE version = coalesce(?, version) ORDER BY version DESC LIMIT 1",
        [version],
    )
    if not records:
        return None
    [record] = records
    return FeatureSet(
        version=record["version"],
        features=tuple(map(from_dict, json.loads(record["features"]))),
        notes=tuple(json.loads(record["notes"])),
        responses=record["responses"],
    )
