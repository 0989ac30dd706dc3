from dataclasses import replace

import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.reward.farm import TIE, Gaussian
from fast_core.reward.intervals import SHARES, added_variances, intervals
from fast_core.reward.population import fit_population


def by_importance_sampling(z, choices, prior, draws=200_000):
    """The same model with no approximation, which is affordable for a few features."""
    rng = np.random.default_rng(0)
    drawn = rng.multivariate_normal(prior.mean, prior.covariance, draws)
    ordinary, strong = added_variances(prior)
    variances = np.where(rng.random((draws, z.shape[1])) < SHARES[1], strong, ordinary)
    weights = drawn[:, :-1] + rng.normal(0, np.sqrt(variances))
    likelihood = np.ones(draws)
    for options, present, chosen in zip(
        choices.options(z), choices.present, choices.chosen, strict=True
    ):
        odds = np.exp(np.column_stack([weights @ options[present].T, drawn[:, -1]]))
        likelihood *= odds[:, chosen] / odds.sum(axis=1)
    return np.quantile(weights, [0.05, 0.95], axis=0, weights=likelihood, method="inverted_cdf").T


@pytest.mark.parametrize("count", [0, 3, 16])
def test_intervals_are_those_of_the_exact_posterior(world, count):
    z, pairs, groups = world
    z = z[:, :3]
    rng = np.random.default_rng(1)
    choices = simulation.label(z, pairs, groups, np.array([[1.5, 0, -0.3]]), 16, rng)
    shown = np.pad(choices.shown, ((0, 0), (0, 2)), constant_values=-1)
    shown[1, 2:] = [7, 9]
    choices = replace(choices, shown=shown, chosen=np.append(TIE, choices.chosen[1:]))[:count]
    prior = Gaussian(np.array([-0.2, 0.3, 0, -1.5]), np.diag([0.02, 0.02, 0.3, 1]))
    exact = by_importance_sampling(z, choices, prior)
    assert intervals(z, choices, prior) == pytest.approx(exact, abs=0.1, rel=0.12)


def test_intervals_hold_the_weights_of_people_who_are_unlike_the_crowd(world):
    z, pairs, groups = world
    rng = np.random.default_rng(0)
    crowd = simulation.label(z, pairs, groups, np.zeros((40, 8)), 32, rng)
    population = fit_population(z, crowd, simulation.neutral_start(8))
    truth = np.eye(8)[np.arange(48) % 8] * rng.choice([-1, 1], (48, 1))
    choices = simulation.label(z, pairs, groups, truth, 32, rng)
    found = [population.intervals(z, choices[rows]) for rows in choices.by_person().values()]
    low, high = np.transpose(found, (2, 0, 1))
    held = (low <= truth) & (truth <= high)
    assert held.mean() >= 0.85
    assert held[truth != 0].mean() >= 0.7
    assert (low * high > 0)[truth != 0].mean() > 0.5  # So they are not merely wide.
