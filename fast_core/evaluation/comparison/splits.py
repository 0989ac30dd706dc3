"""Seeded splits of a study's groups: half to train on, a quarter each to validate and test."""

from dataclasses import dataclass

import numpy as np

from fast_core.data import content_id
from fast_core.reward.farm import TIE, Choices


@dataclass(frozen=True)
class Split:
    """Labels in a random order that is the same for people who were shown the same responses."""

    training: Choices
    validation: Choices
    held: Choices  # Out, for testing.

    @classmethod
    def of(cls, choices: Choices, number: int, seed: int) -> "Split":
        keys = [content_id(seed, number, sorted(set(row) - {-1})) for row in choices.shown.tolist()]
        choices = choices[np.argsort(keys, kind="stable")]
        groups, group_of_label = np.unique(choices.group, return_inverse=True)
        rank = np.random.default_rng([seed, number]).permutation(len(groups))[group_of_label]
        quarter = max(len(groups) // 4, 1)
        validation_end = min(2 * quarter, len(groups) - 1)  # The last group is for training.
        held = rank < quarter
        validating = ~held & (rank < validation_end)
        return cls(
            training=choices[~held & ~validating],
            validation=choices[validating],
            held=choices[held],
        )

    def train(self, size: int) -> Choices:
        """Up to so many labels a person. A smaller size is the start of a larger one."""
        return self.training.first_of_each(size)

    def test(self, most: int) -> Choices:
        """Picks by people who have training labels, but not on pairs chosen for being hard."""
        held = self.held
        testable = (held.chosen != TIE) & held.unbiased & np.isin(held.person, self.training.person)
        return held[testable].first_of_each(most)
