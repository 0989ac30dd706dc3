"""What a researcher sees of a study's features, and does with them."""

from dataclasses import dataclass

import numpy as np

from annotation import commands
from annotation.learning import feature_sets, steps
from annotation.learning.analysis import Scored
from annotation.learning.feature_sets import Wording
from annotation.workspace import Workspace
from fast_core.data import Report, Response, silent
from fast_core.features import Feature
from storage.features import FeatureSet


@dataclass(frozen=True)
class FeatureView:
    feature: Feature
    names: list[str]  # Of all the features.
    example_lines: tuple[str, str]
    counts: np.ndarray  # A histogram of its scores,
    edges: np.ndarray  # between these edges.
    lowest: list[Response]
    highest: list[Response]


class Features:
    """Each change returns a note on what it did. The new scores follow as a job."""

    def __init__(self, space: Workspace) -> None:
        self._space = space

    def scored(self) -> Scored:
        return self._space.caches.ready().scored

    def correlations(self, scored: Scored) -> tuple[np.ndarray, np.ndarray]:
        """Between the features, and of each with length."""
        return feature_sets.correlations(scored)

    def view(self, name: str | None) -> FeatureView:
        """Describe this feature or, if it is gone, the first."""
        scored = self.scored()
        names = [feature.name for feature in scored.features]
        column = names.index(name) if name in names else 0
        feature = scored.features[column]
        lowest, highest = feature_sets.extremes(scored, column)
        counts, edges = np.histogram(scored.scores[:, column].astype(float), bins=30)
        return FeatureView(
            feature=feature,
            names=names,
            example_lines=feature_sets.example_lines(feature),
            counts=counts,
            edges=edges,
            lowest=lowest,
            highest=highest,
        )

    def add(self, wording: Wording) -> str:
        return self._changed(feature_sets.add(self._space.study, self._space.options, wording))

    def edit(self, name: str | None, wording: Wording) -> str:
        return self._changed(feature_sets.edit(self._space.study, name, wording))

    def drop(self, name: str | None) -> str:
        return self._changed(feature_sets.drop(self._space.study, name))

    def _changed(self, feature_set: FeatureSet) -> str:
        self._space.prepare_ahead(self._space.client())
        return feature_set.notes[0]

    def second_round(self) -> str:
        space = self._space

        def discover(report: Report) -> FeatureSet:
            return commands.discover(space, space.client(report), second_round=True)

        return space.jobs.submit("second round", discover).follow(silent).notes[0]

    def start_discovery(self) -> None:
        space = self._space

        def discover(report: Report) -> FeatureSet:
            return steps.discover(space.study, space.caches, space.client(report))

        space.jobs.submit("prepare", discover)
        space.prepare_ahead(space.client())
