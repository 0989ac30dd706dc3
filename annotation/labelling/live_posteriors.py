"""The posteriors of the people who are clicking, kept up from one click to the next.

They choose pairs and draw the bars. A profile, a figure or an export is always fitted afresh.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache

from annotation.labelling.history import PEOPLE_HELD, Items
from annotation.learning.analysis import Analysis
from fast_core.reward import bayesian, selection
from fast_core.reward.farm import Choices, Gaussian
from fast_core.reward.verdict import Stated
from storage.questions import Questionnaire

FITTED_EACH_TIME = 12  # Up to so many labels, a whole fit is due at each click.
MOST_BETWEEN_FITS = 20
DUE_AT_ONCE = 2  # In a crowd, the others' whole fits wait for a later click.
FALLING_BEHIND = 30  # People in a round. With more, everybody's whole fit waits.
MOST_VERDICTS = 4  # In a round of more people, a verdict waits for its whole fit.
SETTLED_SAMPLE = 1_000  # Items on which it is judged whether more labels would help.


@dataclass(frozen=True)
class LiveFit:
    posterior: Gaussian
    labels: np.ndarray  # Their ids.
    fitted_at: int  # How many it had at its last whole fit.
    settled: bool = False  # Whether more labels have stopped helping.
    likings: Sequence[Stated] = ()

    def with_labels(self, labels: np.ndarray) -> "LiveFit":
        """Note the labels as they are now. After any change but one more, a whole fit is due."""
        known = len(self.labels)
        is_added = len(labels) <= known + 1 and np.array_equal(labels[:known], self.labels)
        return replace(self, labels=labels, fitted_at=self.fitted_at if is_added else 0)

    @property
    def due(self) -> float:
        """1 or more once a whole fit is due. The fewer the labels, the more one can change."""
        labels = len(self.labels)
        between = 1 if labels <= FITTED_EACH_TIME else min(labels // 5, MOST_BETWEEN_FITS)
        return (labels - self.fitted_at) / between


class LivePosteriors:
    """The caller holds `study.clicking`."""

    def __init__(self) -> None:
        self._rests_on: tuple[int, Questionnaire] | None = None
        self._held: LRUCache[int, LiveFit] = LRUCache(PEOPLE_HELD)

    def follow(
        self, analysis: Analysis, choices: Mapping[int, Choices], items: Items, plain: bool
    ) -> dict[int, LiveFit]:
        """Bring these people's posteriors up to date. A plain page needs no verdict."""
        z = analysis.scored.z
        rests_on = analysis.scored.feature_set.version, analysis.scored.questionnaire
        if rests_on != self._rests_on:
            self._rests_on = rests_on
            self._held.clear()
        now: dict[int, LiveFit] = {}
        one_more = []
        for person, theirs in choices.items():
            if not len(theirs):
                now[person] = LiveFit(analysis.population.prior(person), theirs.label, 0)
            elif last := self._held.get(person):
                now[person] = last.with_labels(theirs.label)
                if len(theirs) > len(last.labels):
                    one_more.append(person)
        due = [person for person in now if now[person].due >= 1]
        due.sort(key=lambda person: now[person].due, reverse=True)
        due = due[:DUE_AT_ONCE] if len(choices) <= FALLING_BEHIND else []
        to_fit = [*due, *(person for person in choices if person not in now)]

        to_update = [person for person in one_more if person not in to_fit]
        latest = [choices[person][-1:] for person in to_update]
        updated = bayesian.update(z, latest, [now[person].posterior for person in to_update])
        for person, posterior in zip(to_update, updated, strict=True):
            now[person] = replace(now[person], posterior=posterior)
        now |= self._fit(analysis, {person: choices[person] for person in to_fit}, items)
        if len(choices) <= MOST_VERDICTS and not plain:
            for person in choices.keys() - to_fit:
                now[person] = replace(now[person], likings=analysis.scored.likings(choices[person]))
        self._held.update(now)
        return now

    def _fit(
        self, analysis: Analysis, choices: Mapping[int, Choices], items: Items
    ) -> dict[int, LiveFit]:
        z = analysis.scored.z
        population = analysis.population

        def fit(
            labels: Mapping[int, Choices], starts: Mapping[int, Gaussian]
        ) -> dict[int, Gaussian]:
            posteriors = bayesian.refit(
                z,
                list(labels.values()),
                [priors[person] for person in labels],
                population.strong_share,
                [starts[person] for person in labels],
            )
            return dict(zip(labels, posteriors, strict=True))

        priors = {person: population.prior(person) for person in choices}
        last = {person: self._held[person].posterior for person in choices if person in self._held}
        posteriors = fit(choices, priors | last)
        fewer = {
            person: theirs[: -selection.LOOK_BACK]
            for person, theirs in choices.items()
            if len(theirs) >= selection.FEWEST_TO_SETTLE
        }
        earlier = fit(fewer, posteriors)
        if earlier:
            differences, _ = items.differences(z, np.arange(min(len(items), SETTLED_SAMPLE)))
        return {
            person: LiveFit(
                posterior=posterior,
                labels=choices[person].label,
                fitted_at=len(choices[person]),
                likings=analysis.scored.likings(choices[person]),
                settled=person in earlier
                and selection.has_settled(posterior, earlier[person], differences),
            )
            for person, posterior in posteriors.items()
        }
