import numpy as np
import pytest

from fast_core.evaluation import simulation
from fast_core.reward.farm import Z_90
from fast_core.reward.population import Start, fit_population

START = Start.neutral(8)


def crowd(world, weights, count=32):
    choices = simulation.label(*world, weights, count, np.random.default_rng(3))
    return choices, fit_population(world[0], choices, START)


def test_people_are_pooled_where_they_agree_and_parted_where_they_differ(world):
    weights = np.zeros((40, 8))
    weights[:, 0], weights[:, 1] = 1.0, np.tile([1.2, -1.2], 20)
    choices, population = crowd(world, weights)
    newcomer = population.prior()
    assert newcomer.weights[:2] == pytest.approx([1, 0], abs=0.3)
    assert population.spread[1] > 0.8 > 0.35 > population.spread[0]
    signs = [np.sign(population.fit(world[0], choices[rows], p).weights[1]) for p, rows in choices.by_person().items()]
    assert signs == [1, -1] * 20


def test_a_persons_own_labels_are_not_counted_again_through_the_prior(world):
    _, population = crowd(world, np.full((1, 8), 1.0))
    assert population.prior(0).weights == pytest.approx(np.zeros(8), abs=1e-9)
    assert (population.prior().weights > 0.01).all()


def test_the_very_first_persons_one_strong_taste_stands_out(world):
    choices = simulation.label(*world, np.eye(8)[[5]] * -2, 24, np.random.default_rng(0))
    belief = fit_population(world[0], choices[:0], START).fit(world[0], choices)
    assert (np.abs(belief.weights) > Z_90 * belief.errors).tolist() == [False] * 5 + [True, False, False]
    assert belief.weights[5] < -1


def test_intervals_cover_the_true_weights_nine_times_in_ten(world):
    weights = np.random.default_rng(5).normal(0.2, 0.6, (80, 8))
    choices, population = crowd(world, weights)
    beliefs = [population.fit(world[0], choices[rows], person) for person, rows in choices.by_person().items()]
    covered = [np.abs(b.weights - truth) <= Z_90 * b.errors for b, truth in zip(beliefs, weights, strict=True)]
    assert 0.85 <= np.mean(covered) <= 0.95


def test_padding_people_to_equal_length_adds_no_evidence(world):
    choices, _ = crowd(world, np.ones((2, 8)), count=20)
    uneven = choices[:-3]
    batched = fit_population(world[0], uneven, START)
    reordered = fit_population(world[0], uneven[::-1], START)  # Now other labels serve as the padding.
    assert batched.prior().mean == pytest.approx(reordered.prior().mean)
