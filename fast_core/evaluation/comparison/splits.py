"""Seeded splits of a study's groups: half to train on, a quarter to validate and a quarter to test."""

from dataclasses import dataclass

import numpy as np

from fast_core.data import content_id
from fast_core.reward.farm import TIE, Choices


@dataclass(frozen=True)
class Split:
    """Labels in a random order that is the same for people who were shown the same responses."""

    pool: Choices
    validation: Choices
    held: Choices

    @classmethod
    def of(cls, choices: Choices, number: int, seed: int) -> "Split":
        keys = [content_id(seed, number, sorted(set(row) - {-1})) for row in choices.shown.tolist()]
        choices = choices[np.argsort(keys, kind="stable")]
        distinct, group = np.unique(choices.group, return_inverse=True)
        rank = np.random.default_rng([seed, number]).permutation(len(distinct))[group]
        quarter = max(len(distinct) // 4, 1)
        validating = (rank >= quarter) & (rank < min(2 * quarter, len(distinct) - 1))
        return cls(choices[(rank >= quarter) & ~validating], choices[validating], choices[rank < quarter])

    def train(self, size: int) -> Choices:
        """Up to so many labels a person. A smaller size is the start of a larger one."""
        return _first(self.pool, size)

    def test(self, most: int) -> Choices:
        """Picks by people who have training labels. Pairs that were chosen for being hard are not tested."""
        held = self.held
        return _first(held[(held.chosen != TIE) & held.unbiased & np.isin(held.person, self.pool.person)], most)


def _first(choices: Choices, count: int) -> Choices:
    return choices[np.array([row for rows in choices.by_person().values() for row in rows[:count]], dtype=int)]
