"""Choose the pair that teaches most about a person, and say when labels have stopped helping.

A pair is given as a row of `differences`: z(first) - z(second).
"""

import numpy as np

from fast_core.reward.farm import Gaussian, damping_factor

FEWEST_TO_SETTLE = 20
LOOK_BACK = 10
WORTH_IT = 0.01  # Accuracy gained over the last LOOK_BACK labels.


def gains(posterior: Gaussian, differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much each pair's label would shrink the uncertainty about all the pairs, and |2p - 1|.

    A label on x lowers the covariance Σ by c·ΣxxᵀΣ / (1 + c·xᵀΣx), c being the expected curvature
    of the likelihood. With M the mean of c·xxᵀ over the pairs, the gain is c·xᵀΣMΣx / (1 + c·xᵀΣx),
    so pairs whose winner is already plain count for less.
    """
    directions = differences @ posterior.weight_covariance  # Σx
    variance = np.einsum("ij,ij->i", directions, differences)  # xᵀΣx
    damping = damping_factor(variance)
    log_odds = differences @ posterior.weights * damping
    confidence = np.abs(np.tanh(log_odds / 2))  # |2p - 1|
    curvature = damping * (1 - confidence**2) / 4  # c = damping · p(1 - p)
    mean_hessian = (differences.T * curvature) @ differences / len(differences)  # M
    reduction = np.einsum("ij,ij->i", directions @ mean_hessian, directions)  # xᵀΣMΣx
    return curvature * reduction / (1 + curvature * variance), confidence


def worth(posterior: Gaussian, differences: np.ndarray) -> np.ndarray:
    """Each pair's gain, with up to twice the weight if the profile can already predict the pair.

    The most informative pairs are toss-ups. With only those, a person would never see the profile
    guess their pick.
    """
    gain, confidence = gains(posterior, differences)
    return gain * (1 + confidence)


def has_settled(now: Gaussian, earlier: Gaussian, differences: np.ndarray) -> bool:
    """Whether, by what is known now, the earlier posterior gets almost as many pairs right."""
    probabilities = now.probability_of_first(differences)
    flipped = (probabilities > 0.5) != (differences @ earlier.weights > 0)
    accuracy_gained = np.mean(np.abs(2 * probabilities - 1) * flipped)
    return bool(accuracy_gained < WORTH_IT)
