import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.reward.bayesian import fit
from fast_core.reward.farm import TIE, Gaussian, fit_paper

ONE_APART = np.array([[1.0], [0.0]])  # Two responses, and one feature.


def prior(features, variance=1.0):
    return Gaussian(mean=np.zeros(features + 1), covariance=np.eye(features + 1) * variance)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_the_papers_fit_follows_its_recipe_step_for_step(choices_of):
    # With a difference of 1, each pick's gradient is 1 - sigmoid(w). The tie is ignored.
    expected = 0.0
    while 1 - sigmoid(expected) >= 0.1:
        expected += 0.1 * (1 - sigmoid(expected))
    posterior = fit_paper(ONE_APART, choices_of([[0, 1]] * 3, [0, 0, TIE]))
    assert posterior.weights == pytest.approx([expected])
    assert not posterior.errors.any()


def test_the_fit_is_close_to_the_exact_posterior(choices_of):
    grid = np.linspace(-8, 8, 4001)
    density = np.exp(-(grid**2) / 2) * sigmoid(grid) ** 5 * sigmoid(-grid)
    mean = np.average(grid, weights=density)
    deviation = np.sqrt(np.average((grid - mean) ** 2, weights=density))

    never_ties = Gaussian(mean=np.array([0.0, -30.0]), covariance=np.eye(2))
    posterior = fit(ONE_APART, choices_of([[0, 1]] * 6, [0] * 5 + [1]), never_ties)
    assert posterior.weights[0] == pytest.approx(mean, abs=0.03)
    assert posterior.errors[0] == pytest.approx(deviation, abs=0.03)


def test_weights_are_recovered_from_choices_among_two_to_four(world, choices_of):
    z, _, _ = world
    rng = np.random.default_rng(1)
    truth = np.array([1.5, -1, 0, 0, 0, 0, 0, 0.5])
    shown = rng.integers(400, size=(1500, 4))
    shown[::2, 3] = -1
    shown[::4, 2] = -1
    chosen = simulation.pick(np.where(shown >= 0, z[shown] @ truth, -np.inf), rng)
    posterior = fit(z, choices_of(shown, chosen), prior(8, variance=25))
    assert posterior.errors.max() < 0.08
    assert (np.abs(posterior.weights - truth) < 3 * posterior.errors).all()


def test_ties_pull_a_weight_towards_zero_and_raise_the_liking_for_ties(choices_of):
    z = np.array([[1.0], [-1.0]])
    picks_alone = fit(z, choices_of([[0, 1]] * 4, [0] * 4), prior(1))
    with_ties = fit(z, choices_of([[0, 1]] * 14, [0] * 4 + [TIE] * 10), prior(1))
    assert 0 < with_ties.weights[0] < picks_alone.weights[0]
    assert with_ties.errors[0] < picks_alone.errors[0]
    assert picks_alone.mean[-1] < 0 < with_ties.mean[-1]


def test_labels_overturn_a_confident_prior_that_points_the_wrong_way(choices_of):
    wrong = Gaussian(mean=np.array([4.0, -3.0]), covariance=np.eye(2))
    posterior = fit(np.array([[2.0], [-2.0]]), choices_of([[0, 1]] * 20, [1] * 20), wrong)
    assert -1 < posterior.weights[0] < -0.3


def test_a_probability_is_close_to_its_mean_over_the_uncertain_weights():
    grid = np.linspace(-12, 16, 4001)
    exact = np.average(sigmoid(grid), weights=np.exp(-((grid - 2) ** 2) / (2 * 4)))
    posterior = Gaussian(mean=np.array([2.0, 0.0]), covariance=np.eye(2) * 4)
    assert posterior.probability_of_first(np.array([1.0])) == pytest.approx(exact, abs=0.01)


def test_the_three_ways_of_asking_for_a_probability_agree(world, choices_of):
    z, _, _ = world
    posterior = Gaussian(mean=np.linspace(-1, 1, 9), covariance=np.eye(9) * 0.3)
    first = posterior.probability_of_first(z[0] - z[1])
    [padded] = posterior.probabilities(z, choices_of([[0, 1, -1]], [0]))
    assert padded == pytest.approx([first, 1 - first, 0])
    assert posterior.probabilities_among(z[[1, 0]]) == pytest.approx([1 - first, first])
