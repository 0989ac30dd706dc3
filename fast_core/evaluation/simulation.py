"""Simulated people: known weights and noisy choices. For demos, tests and benchmarks, always marked as such."""

import numpy as np

from fast_core.reward.farm import Choices


def pick(rewards: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw from softmax(rewards) along the last axis, which is how FaRM takes people to choose."""
    return (rewards + rng.gumbel(size=rewards.shape)).argmax(axis=-1)


def label(
    z: np.ndarray, pairs: np.ndarray, groups: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> Choices:
    """`count` labels on random pairs from each person, a person being a row of `weights`."""
    person = np.repeat(np.arange(len(weights)), count)
    drawn = np.concatenate([rng.choice(len(pairs), count, replace=False) for _ in weights])
    shown = rng.permuted(pairs[drawn], axis=1)
    chosen = pick(np.einsum("nkf,nf->nk", z[shown], weights[person]), rng)
    return Choices(shown, chosen, person, groups[drawn], np.ones(len(person), dtype=bool), np.arange(len(person)))
