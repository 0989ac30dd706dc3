"""Simulated people: known weights and noisy choices.

They are for demos, tests and benchmarks, and are always marked as simulated.
"""

import numpy as np

from fast_core.reward.farm import Choices


def pick(rewards: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw from softmax(rewards) along the last axis, which is how FaRM takes people to choose."""
    return (rewards + rng.gumbel(size=rewards.shape)).argmax(axis=-1)


def label(
    z: np.ndarray,
    pairs: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Choices:
    """Have each person label `count` random pairs, a person being a row of `weights`."""
    person = np.repeat(np.arange(len(weights)), count)
    drawn = np.concatenate([rng.choice(len(pairs), count, replace=False) for _ in weights])
    shown = rng.permuted(pairs[drawn], axis=1)
    rewards = np.einsum("nkf,nf->nk", z[shown], weights[person])
    return Choices(
        shown=shown,
        chosen=pick(rewards, rng),
        person=person,
        group=groups[drawn],
        unbiased=np.ones(len(person), dtype=bool),
        label=np.arange(len(person)),
    )
