"""The few directions along which people's tastes vary together, learned across people.

    λₚ = μ + W·uₚ + noise,   uₚ ~ N(0, I)

People who want one thing often want another, as members of a camp do. With W in the prior, a few
picks place a person among the camps, and so say something of features that they have not yet met.
"""

import numpy as np

RANK = 2
LOADING_DEVIATION = 0.07  # The prior on each entry of W.
ROUNDS = 15
FEWEST_PEOPLE = 20  # With fewer, W would only repeat each person's own picks to them.


def loadings(precisions: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Find W by expectation-maximisation, with a row for each weight.

    For each person, `slopes` and `precisions` are the gradient and the curvature of the log
    marginal likelihood of their labels, in the mean of their prior.
    """
    people, size = slopes.shape
    if people < FEWEST_PEOPLE or size < RANK:
        return np.zeros((size, RANK))
    w = np.linalg.svd(slopes, full_matrices=False)[2][:RANK].T * LOADING_DEVIATION * np.sqrt(size)
    penalty = np.eye(RANK * size) / LOADING_DEVIATION**2
    by_person = precisions.reshape(people, -1)
    for _ in range(ROUNDS):
        covariances = np.linalg.inv(np.eye(RANK) + w.T @ precisions @ w)
        places = (covariances @ (slopes @ w)[..., None])[..., 0]  # Each person's uₚ.
        moments = covariances + places[:, :, None] * places[:, None]
        blocks = (moments.reshape(people, -1).T @ by_person).reshape(RANK, RANK, size, size)
        curvature = blocks.transpose(0, 2, 1, 3).reshape(RANK * size, -1) + penalty
        w = np.linalg.solve(curvature, (places.T @ slopes).ravel()).reshape(RANK, size).T
    return w
