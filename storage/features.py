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
    responses: int | None  # How many the study held at discovery. None once a person has edited the set.


def save(study: Study, features: Sequence[Feature], notes: Sequence[str], responses: int | None = None) -> FeatureSet:
    [(version,)] = study.write(
        "INSERT INTO feature_sets SELECT coalesce(max(version), 0) + 1, ?, ?, ?, ? FROM feature_sets RETURNING version",
        [json.dumps([asdict(feature) for feature in features]), json.dumps(list(notes)), responses, now()],
    )
    return FeatureSet(version, tuple(features), tuple(notes), responses)


def load(study: Study, version: int | None = None) -> FeatureSet | None:
    """That version, or the latest."""
    rows = study.rows(
        "SELECT version, features, notes, responses FROM feature_sets WHERE version = coalesce(?, version) "
        "ORDER BY version DESC LIMIT 1",
        [version],
    )
    for number, features, notes, responses in rows:
        return FeatureSet(number, tuple(map(from_dict, json.loads(features))), tuple(json.loads(notes)), responses)
    return None
