"""Choose the pair that will teach the most about a person, and say when labels have stopped helping."""

import numpy as np

from fast_core.reward.farm import Belief, damped

LOOK_BACK, FEWEST_TO_SETTLE = 10, 20
WORTH_IT = 0.01  # Accuracy gained over the last LOOK_BACK labels.


def gains(belief: Belief, differences: np.ndarray) -> np.ndarray:
    """How much each pair's label would shrink the uncertainty about all the pairs.

    A label on x lowers the covariance Σ by c·ΣxxᵀΣ / (1 + c·xᵀΣx), c being the expected curvature of
    the likelihood. Pairs whose winner is already plain count for less.
    """
    along = differences @ belief.covariance[:-1, :-1]
    variance = np.einsum("ij,ij->i", along, differences)
    damping = damped(variance)
    curvature = damping * (1 - np.tanh(differences @ belief.weights * damping / 2) ** 2) / 4
    matter = (differences.T * curvature) @ differences / len(differences)
    return curvature * np.einsum("ij,ij->i", along @ matter, along) / (1 + curvature * variance)


def has_settled(now: Belief, earlier: Belief, differences: np.ndarray) -> bool:
    """Whether, by what is known now, the earlier belief would predict almost as many pairs rightly."""
    chances = now.chance_of_first(differences)
    reversed_ = (chances > 0.5) != (differences @ earlier.weights > 0)
    return bool(np.mean(np.abs(2 * chances - 1) * reversed_) < WORTH_IT)
