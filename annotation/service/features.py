"""What a researcher sees of a study's features, and does with them."""

from dataclasses import asdict, dataclass

import numpy as np

from annotation import commands
from annotation.learning import feature_history, feature_sets, steps
from annotation.learning.analysis import Scored
from annotation.learning.feature_sets import Wording
from annotation.workspace import Workspace
from fast_core.data import Report, Response, silent
from fast_core.errors import StudioError
from fast_core.features import Feature
from storage import features
from storage.features import FeatureSet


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


@dataclass(frozen=True)
class FeatureScores:
    counts: np.ndarray  # A histogram,
    edges: np.ndarray  # between these edges.
    lowest: list[Response]
    highest: list[Response]


@dataclass(frozen=True)
class FeatureView:
    feature: Feature
    example_lines: tuple[str, str]
    scores: FeatureScores | None  # None until they are in.


@dataclass(frozen=True)
class Versions:
    latest: int
    scored: int


class Features:
    """Each change returns the new set, whose first note says what it did. Its scores follow."""

    def __init__(self, space: Workspace) -> None:
        self._space = space

    def _scored(self) -> Scored:
        return self._space.caches.ready().scored

    def _latest(self) -> FeatureSet:
        return features.load(self._space.study) or self._scored().feature_set

    def versions(self) -> Versions:
        return Versions(latest=self._latest().version, scored=self._scored().feature_set.version)

    def listing(self) -> FeatureList:
        scored = self._scored()
        history = features.history(self._space.study)
        *earlier, latest = history
        between, with_length = feature_sets.correlations(scored)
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

    def view(self, name: str | None) -> FeatureView | None:
        """Describe this feature, if the study has it. No other ever stands in for it."""
        for feature in self._latest().features:
            if feature.name == name:
                lines = feature_sets.example_lines(feature)
                return FeatureView(feature, lines, self._scores_of(feature))
        return None

    def _scores_of(self, feature: Feature) -> FeatureScores | None:
        scored = self._scored()
        keys = [other.key for other in scored.features]
        if feature.key not in keys:
            return None
        column = keys.index(feature.key)
        lowest, highest = feature_sets.extremes(scored, column)
        scores = scored.scores[:, column].astype(float)
        counts, edges = np.histogram(scores[~np.isnan(scores)], bins=30)
        return FeatureScores(counts=counts, edges=edges, lowest=lowest, highest=highest)

    def add(self, wording: Wording) -> FeatureSet:
        return commands.add_feature(self._space, self._space.client(), wording)

    def edit(self, name: str | None, wording: Wording) -> tuple[FeatureSet, str]:
        """The new set, and what the feature is now called."""
        column = feature_sets.column_of(self._latest().features, name)
        changed = commands.edit_feature(self._space, self._space.client(), name, asdict(wording))
        return changed, changed.features[column].name

    def drop(self, name: str | None) -> FeatureSet:
        return commands.drop_feature(self._space, self._space.client(), name, restore=False)

    def bring_back(self, name: str | None) -> FeatureSet:
        return commands.drop_feature(self._space, self._space.client(), name, restore=True)

    def undo(self) -> FeatureSet:
        return commands.undo_features(self._space, self._space.client(), to=None)

    def go_back(self, version: int | None) -> FeatureSet:
        if version is None:
            raise StudioError("Choose an earlier feature set first.")
        return commands.undo_features(self._space, self._space.client(), to=version)

    def second_round(self) -> FeatureSet:
        space = self._space

        def discover(report: Report) -> FeatureSet:
            return commands.discover(space, space.client(report), second_round=True)

        return space.jobs.submit("second round", discover).follow(silent)

    def start_discovery(self) -> None:
        space = self._space

        def discover(report: Report) -> FeatureSet:
            return steps.discover(space.study, space.caches, space.client(report))

        space.jobs.submit("prepare", discover)
        space.prepare_ahead(space.client())
