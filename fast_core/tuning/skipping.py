"""A person's reward for tuning, which asks the judge only what could change the ranking.

Counted, embedded and distilled features cost next to nothing and come first. Judged ones follow in order
of how much of the reward is still unknown without them, going by how features varied together among the
study's responses. A candidate leaves the race once it trails by more than the rest could plausibly make up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fast_core.data import Report, Response, silent
from fast_core.discovery.first_round import within_prompts
from fast_core.scoring.scorers import Backend, score
from fast_core.tuning.distillation import Heads, distil
from fast_core.tuning.ranking import RewardModel

NEGLIGIBLE = 0.005  # The share of the reward's variance that may be left unrated.
MARGIN = 1.5  # In standard deviations of what is still unknown about the gap between two candidates.
FIRST_STAGE = 3  # Features. Each stage reads the response again, so each is twice the last.
SHRINKAGE = 0.1  # A model's samples are not the study's responses: any feature may vary there, and on its own.


@dataclass(frozen=True)
class SkippingReward:
    full: RewardModel
    covariance: np.ndarray  # Of z, among responses to the same prompt.
    heads: Heads

    @classmethod
    def of(cls, full: RewardModel, scores: np.ndarray, embeddings: np.ndarray, owner: np.ndarray) -> "SkippingReward":
        """From the study's responses: their scores, their embeddings and their prompts."""
        gaps = within_prompts(full.scale(scores), owner)
        covariance = gaps.T @ gaps / max(len(gaps) - len(np.unique(owner)), 1)
        covariance = (1 - SHRINKAGE) * covariance + SHRINKAGE * np.eye(len(covariance))
        judged = np.flatnonzero([feature.scorer == "judge" for feature in full.features])
        return cls(full, covariance, distil(embeddings, scores, judged, owner))

    @property
    def embedder(self) -> str:
        return self.full.embedder

    @property
    def weights(self) -> np.ndarray:
        return self.full.weights

    def wishes(self) -> list[str]:
        return self.full.wishes()

    @cached_property
    def _cheap(self) -> list[int]:
        return [i for i, feature in enumerate(self.full.features) if feature.scorer != "judge"]

    def _given(self, known: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Weights on the known features that best estimate the whole reward, and the covariance that is left."""
        rows = self.covariance[list(known)]
        gain = np.linalg.solve(rows[:, list(known)], rows)
        return gain @ self.full.weights, self.covariance - rows.T @ gain

    @cached_property
    def needed(self) -> list[int]:
        """The judged features that matter, the most telling first."""
        weights, known, order = self.full.weights, [*self._cheap, *self.heads.columns.tolist()], list[int]()
        while rest := [i for i in range(len(weights)) if i not in known + order]:
            left = self._given(known + order)[1]
            if weights @ left @ weights <= NEGLIGIBLE * (weights @ self.covariance @ weights):
                break
            order.append(rest[np.argmax((left @ weights)[rest] ** 2 / np.diag(left)[rest])])
        return order

    def rate(
        self,
        responses: Sequence[Response],
        backend: Backend,
        report: Report = silent,
        contests: np.ndarray | None = None,
    ) -> np.ndarray:
        """Estimated rewards. A response that has lost its contest gets -∞."""
        full, known, waiting = self.full, [*self._cheap, *self.heads.columns.tolist()], self.needed
        scores = np.zeros((len(responses), len(full.features)))
        scores[:, self._cheap] = score([full.features[i] for i in self._cheap], responses, backend, report).values
        if len(self.heads.columns):
            embedded = backend.embed(full.embedder, [response.text for response in responses], report)
            scores[:, self.heads.columns] = self.heads(embedded.values)

        rewards, running = np.zeros(len(responses)), np.arange(len(responses))
        size = len(waiting) if contests is None else FIRST_STAGE
        while True:
            weights, left = self._given(known)
            rewards[running] = full.scale.in_order(scores[running])[:, known] @ weights
            if contests is not None:
                rivals = contests[running, None] == contests[running]
                doubt = np.sqrt(2 * max(full.weights @ left @ full.weights, 0))
                behind = np.where(rivals, rewards[running], -np.inf).max(axis=1) - rewards[running] > MARGIN * doubt
                rewards[running[behind]] = -np.inf
                running = running[~behind & ((rivals & ~behind).sum(axis=1) > 1)]
            if not waiting or not len(running):
                return rewards
            stage, waiting, size = waiting[:size], waiting[size:], 2 * size
            rated = score([full.features[i] for i in stage], [responses[i] for i in running.tolist()], backend, report)
            scores[running[:, None], stage] = rated.values
            known += stage
