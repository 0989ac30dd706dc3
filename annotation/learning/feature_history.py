"""The features' versions, and what a researcher is shown of them. Nothing here changes one."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from annotation.learning.analysis import Scored
from fast_core.data import Response
from fast_core.features import Feature, with_unique_names
from fast_core.scoring import scale
from storage import features
from storage.features import FeatureSet
from storage.study import Study


@dataclass(frozen=True)
class Change:
    before: FeatureSet
    after: FeatureSet


def last_change(history: Sequence[FeatureSet]) -> Change | None:
    """The latest change that has not been undone. Undoing again and again walks further back."""
    standing: list[Change] = []
    for before, after in pairwise(history):
        if standing and after.restores == standing[-1].before.version:
            standing.pop()
        elif before.features:
            standing.append(Change(before, after))
    return standing[-1] if standing else None


def former_features(history: Sequence[FeatureSet]) -> list[Feature]:
    """The features that the study once had, each as it was last worded. The latest come first."""
    *earlier, latest = history
    identities = {feature.identity for feature in latest.features}
    names = {feature.name.casefold() for feature in latest.features}
    former = []
    for feature_set in reversed(earlier):
        for feature in feature_set.features:
            if feature.identity not in identities and feature.name.casefold() not in names:
                former.append(feature)
                names.add(feature.name.casefold())
            identities.add(feature.identity)
    return former


def first_wording(history: Sequence[FeatureSet], feature: Feature) -> Feature:
    """The feature as it was worded when it was given its present scores."""
    versions = (old for feature_set in history for old in feature_set.features)
    return next(old for old in versions if old.key == feature.key)


def _changes_in_force(history: Sequence[FeatureSet]) -> Iterator[Change]:
    """The changes that led to the latest version, less any that were taken back."""
    by_version = {feature_set.version: feature_set for feature_set in history}
    version = history[-1].version
    while version - 1 in by_version:
        after = by_version[version]
        if after.restores:
            version = after.restores
        else:
            version -= 1
            yield Change(by_version[version], after)


def _edited(history: Sequence[FeatureSet]) -> set[Hashable]:
    """The identities of the features that a researcher reworded or dropped."""
    edited = set()
    for change in _changes_in_force(history):
        gone = set(change.before.features) - set(change.after.features)
        # An edit takes one feature. Discovery, or an imported file, replaces the set.
        if change.after.responses is None and len(gone) == 1:
            edited.add(gone.pop().identity)
    return edited


def with_edits(discovered: Sequence[Feature], history: Sequence[FeatureSet]) -> tuple[Feature, ...]:
    """Lay what a researcher added, reworded and dropped over newly discovered features."""
    if not history:
        return tuple(discovered)
    edited = _edited(history)
    theirs = [
        feature
        for feature in history[-1].features
        if feature.source in ("researcher", "file") or feature.identity in edited
    ]
    their_names = {feature.name.casefold() for feature in theirs}
    merged = []
    for feature in discovered:
        same = [own for own in theirs if own.identity == feature.identity]
        if same:
            theirs.remove(same[0])
            scoring = ("scorer", "model", "direction", "fitted_to")
            merged.append(replace(same[0], **{name: getattr(feature, name) for name in scoring}))
        elif feature.identity not in edited and feature.name.casefold() not in their_names:
            merged.append(feature)
    return with_unique_names([*merged, *theirs] or discovered)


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
        former=former_features(history),
        can_undo=last_change(history) is not None,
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
