import numpy as np

from benchmarks.instruments import simulation
from fast_core.reward.population import fit_population


def test_the_prior_learns_which_likings_go_together():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 12))
    camp = np.array([0.5, 0.5, -0.5, -0.5, *[0] * 8])
    weights = np.outer(rng.choice([-1, 1], 120), camp)
    choices = simulation.label(z, np.arange(600).reshape(-1, 2), np.arange(300), weights, 16, rng)
    covariance = fit_population(z, choices, simulation.neutral_start(12)).prior().weight_covariance
    correlation = covariance[0] / np.sqrt(covariance[0, 0] * np.diag(covariance))
    unrelated = np.abs(correlation[4:]).max()
    assert correlation[1] > 2 * unrelated
    assert correlation[2] < -2 * unrelated
