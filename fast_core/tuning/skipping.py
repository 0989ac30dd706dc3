"""A person's reward for tuning, which asks the judge only what could change the ranking.

Counted and embedded features cost next to nothing and come first. Judged ones follow in order of
how much of the reward is still unknown without them, going by how features varied together among
the study's responses. A candidate leaves the race once it trails by more than the rest could
plausibly make up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fast_core.data import Report, Response, silent
from fast_core.scoring.scale import covariance_within_prompts
from fast_core.scoring.scorers import Backend, score
from fast_core.tuning.ranking import RewardModel

NEGLIGIBLE = 0.005  # The share of the reward's variance that may be left unrated.
MARGIN = 1.5  # In standard deviations of what is unknown about the gap between two candidates.
FIRST_STAGE = 3  # Features. Each stage reads the response again, so each is twice the last.
# A model's samples are not the study's responses: any feature may vary there, and on its own.
SHRINKAGE = 0.1


@dataclass(frozen=True)
class SkippingReward:
    full: RewardModel
    covariance: np.ndarray  # Of z, among responses to the same prompt.

    @classmethod
    def of(cls, full: RewardModel, scores: np.ndarray, owner: np.ndarray) -> "SkippingReward":
        """Estimate the covariance from the study's scores. `owner` is each response's prompt."""
        covariance = covariance_within_prompts(full.scale(scores), owner)
        return cls(full, (1 - SHRINKAGE) * covariance + SHRINKAGE * np.eye(len(covariance)))

    @property
    def embedder(self) -> str:
        return self.full.embedder

    @property
    def weights(self) -> np.ndarray:
        return self.full.weights

    def preferences(self) -> list[str]:
        return self.full.preferences()

    @cached_property
    def _cheap(self) -> list[int]:
        return [i for i, feature in enumerate(self.full.features) if not feature.judged]

    @cached_property
    def needed(self) -> list[int]:
        """The columns of the judged features that matter, the most telling first."""
        weights = self.weights
        negligible_variance = NEGLIGIBLE * (weights @ self.covariance @ weights)
        unrated = [column for column in range(len(weights)) if column not in self._cheap]
        needed: list[int] = []
        while unrated:
            _, residual = self._condition_on(self._cheap + needed)
            if weights @ residual @ weights <= negligible_variance:
                break
            variance_explained = (residual @ weights)[unrated] ** 2 / np.diag(residual)[unrated]
            needed.append(unrated.pop(np.argmax(variance_explained)))
        return needed

    def _condition_on(self, known: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Regress the reward on the known features.

        Returns their weights, and the covariance of z that they leave unexplained.
        """
        rows = self.covariance[known]
        gain = np.linalg.solve(rows[:, known], rows)
        return gain @ self.weights, self.covariance - rows.T @ gain

    def rate(
        self,
        responses: Sequence[Response],
        backend: Backend,
        report: Report = silent,
        contests: np.ndarray | None = None,
    ) -> np.ndarray:
        """Estimate each response's reward. One that has lost its contest gets -∞."""
        scores = np.zeros((len(responses), len(self.weights)))
        rewards = np.zeros(len(responses))
        racing = np.arange(len(responses))
        known: list[int] = []
        for stage in self._stages(race=contests is not None):
            features = [self.full.features[column] for column in stage]
            rated = score(features, [responses[row] for row in racing.tolist()], backend, report)
            scores[racing[:, None], stage] = rated.values
            known += stage
            weights, residual = self._condition_on(known)
            rewards[racing] = self.full.scale.soft_clipped(scores[racing])[:, known] @ weights
            if contests is None:
                continue

            rivals = contests[racing, None] == contests[racing]
            leaders = np.where(rivals, rewards[racing], -np.inf).max(axis=1)
            gap_deviation = np.sqrt(2 * max(self.weights @ residual @ self.weights, 0))
            lost = leaders - rewards[racing] > MARGIN * gap_deviation
            rewards[racing[lost]] = -np.inf
            still_contested = (rivals & ~lost).sum(axis=1) > 1
            racing = racing[~lost & still_contested]
            if not len(racing):
                break
        return rewards

    def _stages(self, race: bool) -> list[list[int]]:
        """The columns to score in turn. With no race to drop out of, the judge rates in one go."""
        stages = [self._cheap]
        waiting = self.needed
        size = FIRST_STAGE if race else len(waiting)
        while waiting:
            stages.append(waiting[:size])
            waiting = waiting[size:]
            size *= 2
        return stages
