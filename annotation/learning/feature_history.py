"""Read what was done to the features from their versions, which are given oldest first."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from fast_core.features import Feature, with_unique_names
from storage.features import FeatureSet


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
