import numpy as np
import pytest

from fast_core.evaluation import simulation
from fast_core.reward.farm import TIE, Belief, fit, fit_paper
from fast_core.scoring.scale import Scale


def prior(size, variance=1.0):
    return Belief(np.zeros(size + 1), np.eye(size + 1) * variance)


def test_a_constant_feature_scores_zero_and_a_freak_score_is_clipped():
    scale = Scale.of(np.array([[1.0, 0.0], [1.0, 2.0]]))
    assert scale(np.array([[1.0, 2.0], [1.0, 99.0]])).tolist() == [[0, 1], [0, 3]]


def test_the_papers_fit_follows_its_recipe_step_for_step(choices_of):
    # With one label and a difference of 1, the gradient is 1 - sigmoid(w).
    expected = 0.0
    while (gradient := 1 - 1 / (1 + np.exp(-expected))) >= 0.1:
        expected += 0.1 * gradient
    found = fit_paper(np.array([[1.0], [0.0]]), choices_of([[0, 1], [0, 1]], [0, TIE]))
    assert found.weights == pytest.approx([expected])
    assert not found.errors.any()


def test_the_fit_is_close_to_the_exact_posterior(choices_of):
    grid = np.linspace(-8, 8, 4001)
    density = np.exp(-(grid**2) / 2) / (1 + np.exp(-grid)) ** 5 / (1 + np.exp(grid))
    mean = np.average(grid, weights=density)
    no_ties = Belief(np.array([0.0, -30.0]), np.eye(2))
    found = fit(np.array([[1.0], [0.0]]), choices_of([[0, 1]] * 6, [0] * 5 + [1]), no_ties)
    assert found.weights[0] == pytest.approx(mean, abs=0.03)
    assert found.errors[0] == pytest.approx(np.average((grid - mean) ** 2, weights=density) ** 0.5, abs=0.03)


def test_weights_are_recovered_from_choices_among_two_to_four(world, choices_of):
    z, rng, truth = world[0], np.random.default_rng(1), np.array([1.5, -1, 0, 0, 0, 0, 0, 0.5])
    shown = rng.integers(400, size=(1500, 4))
    shown[::2, 3] = shown[::4, 2] = -1
    chosen = simulation.pick(np.where(shown >= 0, z[shown] @ truth, -np.inf), rng)
    found = fit(z, choices_of(shown, chosen), prior(8, variance=25))
    assert found.errors.max() < 0.08
    assert (np.abs(found.weights - truth) < 3 * found.errors).all()


def test_ties_pull_a_weight_towards_zero(choices_of):
    z = np.array([[1.0], [-1.0]])
    picks_alone = fit(z, choices_of([[0, 1]] * 4, [0] * 4), prior(1))
    with_ties = fit(z, choices_of([[0, 1]] * 14, [0] * 4 + [TIE] * 10), prior(1))
    assert 0 < with_ties.weights[0] < picks_alone.weights[0]
    assert with_ties.errors[0] < picks_alone.errors[0]


def test_labels_overturn_a_confident_prior_that_points_the_wrong_way(choices_of):
    wrong = Belief(np.array([4.0, -3.0]), np.eye(2))
    assert fit(np.array([[2.0], [-2.0]]), choices_of([[0, 1]] * 20, [1] * 20), wrong).weights[0] < -0.3


def test_the_three_ways_of_asking_for_a_chance_agree(world, choices_of):
    z, belief = world[0], Belief(np.linspace(-1, 1, 9), np.eye(9) * 0.3)
    first = belief.chance_of_first(z[0] - z[1])
    assert belief.chances(z, choices_of([[0, 1, -1]], [0]))[0] == pytest.approx([first, 1 - first, 0])
    assert belief.chances_among(z[[1, 0]]) == pytest.approx([1 - first, first])
