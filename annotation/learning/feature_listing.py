"""What a researcher is shown of the features: their list, their extremes and their correlations."""

from dataclasses import dataclass

import numpy as np

from annotation.learning import feature_history
from annotation.learning.analysis import Scored
from fast_core.data import Response
from fast_core.features import Feature
from fast_core.scoring import scale
from storage import features
from storage.features import FeatureSet
from storage.study import Study


@dataclass(frozen=True)
class FeatureList:
    """The latest features. A change shows here at once, before its scores are in."""

    feature_set: FeatureSet
    history: list[FeatureSet]  # The earlier versions, latest first.
    changed: list[Feature]  # What the last edit added or reworded.
    former: list[Feature]  # Those that can be brought back.
    can_undo: bool
    scored: Scored  # This may still be of an earlier version.
    between: np.ndarray  # The correlations of the scored features that are named,
    with_length: dict[int, float]  # and of each with length, by its key.


def listing(study: Study, scored: Scored) -> FeatureList:
    history = features.history(study)
    *earlier, latest = history
    between, with_length = correlations(scored)
    keys = [feature.key for feature in scored.features]
    unchanged = earlier[-1].features if earlier else latest.features
    return FeatureList(
        feature_set=latest,
        history=[old for old in reversed(earlier) if old.features],
        changed=[feature for feature in latest.features if feature not in unchanged],
        former=feature_history.former_features(history),
        can_undo=feature_history.last_change(history) is not None,
        scored=scored,
        between=between[np.ix_(scored.named, scored.named)],
        with_length=dict(zip(keys, with_length.tolist(), strict=True)),
    )


def extremes(scored: Scored, column: int, count: int = 2) -> tuple[list[Response], list[Response]]:
    """The lowest- and the highest-scoring responses."""
    responses = scored.questionnaire.responses
    rows = np.flatnonzero(scored.in_use)
    rows = rows[~np.isnan(scored.scores[rows, column])]
    rising = rows[np.argsort(scored.scores[rows, column], kind="stable")]
    lowest = [responses[row] for row in rising[:count]]
    highest = [responses[row] for row in rising[::-1][:count]]
    return lowest, highest


def correlations(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Among responses to the same prompt: between the features, and of each with length."""
    length = np.log(scored.questionnaire.lengths + 20)
    centred = scale.within_prompts(np.c_[scored.z, length], scored.questionnaire.owner)
    matrix = scale.correlations(centred)
    return matrix[:-1, :-1], matrix[-1, :-1]


def ends_by_name(scored: Scored) -> dict[str, tuple[Feature, list[Response], list[Response]]]:
    """Each feature, with its lowest- and its highest-scoring response."""
    return {
        feature.name: (feature, *extremes(scored, column, count=1))
        for column, feature in enumerate(scored.features)
    }
