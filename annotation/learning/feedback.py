"""One person's feedback, scored on the study's features and on their private ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from annotation.learning.analysis import Scored
from annotation.learning.backend import WorkerBackend
from annotation.runtime.worker import ModelClient
from fast_core.data import Feedback, Response
from fast_core.features import Feature, with_unique_names
from fast_core.reward import feedback as from_feedback
from fast_core.reward.feedback import Contrasts
from fast_core.reward.verdict import MOST_PICKS, Stated
from fast_core.scoring import measured, scorers
from fast_core.scoring.scale import Scale
from fast_core.text import from_first_difference
from fast_core.tuning.ranking import steerable
from storage import feedback as stored
from storage.database import NotSaved
from storage.feedback import Entry, Scores
from storage.study import Study

# Rates some features on all the answers of some feedback, with a row for each answer.
Rate = Callable[[Sequence[Feature], Sequence[Feedback]], np.ndarray]


@dataclass(frozen=True)
class ScoredFeedback:
    """Its columns are the study's features, and then those that are private to the person."""

    scored: Scored
    entries: Sequence[Entry]  # All but the statements, oldest first.
    statements: Sequence[Entry]
    private: tuple[Feature, ...]
    scores: np.ndarray  # A row for each answer of the `recent` entries. NaN until it is rated.
    is_scored: bool  # Whether none is waiting to be.
    searched_at: int  # How many entries there were when private features were last looked for.

    @classmethod
    def none(cls, scored: Scored) -> "ScoredFeedback":
        return cls(scored, (), (), (), np.zeros((0, len(scored.features))), True, 0)

    @property
    def recent(self) -> Sequence[Entry]:
        """Those that the profile rests on."""
        return self.entries[-MOST_PICKS:]

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        shared = self.scored.features
        return with_unique_names([*shared, *self.private]) if self.private else shared

    @cached_property
    def scale(self) -> Scale:
        """The study's, so that a weight means the same for everybody, and then the person's own."""
        shared = self.scored.scale
        if not self.private:
            return shared
        own = scorers.scale(self.private, self.scores[:, len(shared.centre) :])
        return Scale(
            np.append(shared.centre, own.centre), np.append(shared.deviation, own.deviation)
        )

    def contrasts_in(self, values: np.ndarray) -> Contrasts:
        kinds = [entry.kind for entry in self.recent]
        return Contrasts.of(kinds, [entry.ratings for entry in self.recent], values)

    @cached_property
    def contrasts(self) -> Contrasts:
        """Not clipped as z is: a real assistant's answers may all be far from the study's."""
        return self.contrasts_in(self.scores / self.scale.deviation)

    @cached_property
    def likings(self) -> list[Stated]:
        if not self.entries:
            return []
        usable = np.array([steerable(feature) for feature in self.features])
        return from_feedback.stated_likings(self.features, usable, self.contrasts)

    def without_private(self) -> "ScoredFeedback":
        """With no word of the person's, and no feature that was found in their words."""
        scores = self.scores[:, : len(self.scored.features)]
        return replace(self, statements=(), private=(), scores=scores)


def load(study: Study, scored: Scored, person_id: int) -> ScoredFeedback:
    """Read a person's feedback with no wait for a model. Only missing counts are made."""
    every = stored.entries(study, person_id)
    statements = [entry for entry in every if entry.kind == "statement"]
    entries = [entry for entry in every if entry.kind != "statement"]
    if not entries:
        return replace(ScoredFeedback.none(scored), statements=statements)

    found, searched_at = stored.load_features(study, person_id)
    shared_keys = {feature.key for feature in scored.features}
    private = [*scored.spare_counts, *(one for one in found if one.key not in shared_keys)]
    table = ScoreTable(study, person_id, entries[-MOST_PICKS:], [*scored.features, *private])
    with suppress(NotSaved):  # A full disk must not keep a person from their answer.
        table.fill(_count, lambda feature: feature.scorer == "measured")
    shared = len(scored.features)
    kept = [
        feature.scorer != "measured" or np.ptp(table.scores[:, column]) > 0
        for column, feature in enumerate(private, shared)
    ]
    return ScoredFeedback(
        scored=scored,
        entries=entries,
        statements=statements,
        private=tuple(compress(private, kept)),
        scores=table.scores[:, [True] * shared + kept],
        is_scored=not table.missing.any(),
        searched_at=searched_at,
    )


def scored_in_full(
    study: Study, client: ModelClient, scored: Scored, person_id: int
) -> ScoredFeedback:
    """The same, once the models have rated whatever they had not."""

    def rate(features: Sequence[Feature], feedback: Sequence[Feedback]) -> np.ndarray:
        return WorkerBackend(client).score(features, excerpts(feedback)).values

    own = load(study, scored, person_id)
    if own.is_scored:
        return own
    ScoreTable(study, person_id, own.recent, own.features).fill(rate)
    return load(study, scored, person_id)


def _count(features: Sequence[Feature], feedback: Sequence[Feedback]) -> np.ndarray:
    responses = [Response(one.prompt, answer) for one in feedback for answer in one.answers]
    return measured.measure(features, responses)


def excerpts(feedback: Sequence[Feedback]) -> list[Response]:
    """The answers as a model reads them. It reads little, so that starts where they differ."""
    return [
        Response(one.prompt, text)
        for one in feedback
        for text in from_first_difference(one.answers)
    ]


class ScoreTable:
    """The stored scores of some of a person's entries, with a row for each answer."""

    def __init__(
        self, study: Study, person_id: int, entries: Sequence[Entry], features: Sequence[Feature]
    ) -> None:
        self._study = study
        self._person_id = person_id
        self._features = features
        self._keys = np.array([feature.key for feature in features], dtype=np.int64)
        self._ids = [entry.id for entry in entries]
        sizes = [len(entry.ratings) for entry in entries]
        self.scores = np.full((sum(sizes), len(features)), np.nan, np.float32)
        self.missing = np.ones((len(entries), len(features)), dtype=bool)
        self._blocks = np.split(self.scores, np.cumsum(sizes)[:-1])  # Views, one for each entry.
        by_entry = stored.load_scores(study, person_id)
        for row, entry in enumerate(entries):
            for scores in by_entry.get(entry.id, ()):
                self._enter(row, scores)

    def _enter(self, row: int, scores: Scores) -> None:
        columns, theirs = np.nonzero(self._keys[:, None] == scores.keys)
        self._blocks[row][:, columns] = scores.values[:, theirs]
        self.missing[row, columns] = False

    def fill(self, rate: Rate, wanted: Callable[[Feature], bool] = lambda _: True) -> None:
        """Rate and store what is missing of the wanted features."""
        missing = self.missing & [wanted(feature) for feature in self._features]
        for pattern in np.unique(missing[missing.any(axis=1)], axis=0):
            rows = np.flatnonzero((missing == pattern).all(axis=1)).tolist()
            feedback = stored.whole(self._study, self._person_id, [self._ids[row] for row in rows])
            if not feedback:  # It has just been removed.
                continue
            values = rate(list(compress(self._features, pattern)), list(feedback.values()))
            ends = np.cumsum([len(one.answers) for one in feedback.values()])[:-1]
            by_entry = {
                id_: Scores(self._keys[pattern], own)
                for id_, own in zip(feedback, np.split(values, ends), strict=True)
            }
            for id_, scores in by_entry.items():
                self._enter(self._ids.index(id_), scores)
            stored.save_scores(self._study, self._person_id, by_entry)
