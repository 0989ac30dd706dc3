"""Simulated people: known weights and noisy choices."""

import numpy as np

from fast_core.reward.farm import TIE, Choices
from fast_core.reward.population import Hyperprior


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
    *,
    ties: np.ndarray | bool = False,
) -> Choices:
    """Have each person label `count` random pairs, a person being a row of `weights`.

    `ties` says who presses Tie when a pair does not differ in what they care about.
    """
    person = np.repeat(np.arange(len(weights)), count)
    drawn = np.concatenate([rng.choice(len(pairs), count, replace=False) for _ in weights])
    shown = rng.permuted(pairs[drawn], axis=1)
    rewards = np.einsum("nkf,nf->nk", z[shown], weights[person])
    is_tie = np.broadcast_to(ties, len(weights))[person] & (np.ptp(rewards, axis=1) == 0)
    return Choices(
        shown=shown,
        chosen=np.where(is_tie, TIE, pick(rewards, rng)),
        person=person,
        group=groups[drawn],
        unbiased=np.ones(len(person), dtype=bool),
        label=np.arange(len(person)),
    )


def neutral_start(size: int) -> Hyperprior:
    """A prior with no lean, and the same width for every feature."""
    return Hyperprior(mean=np.zeros(size), width=np.ones(size))
