from dataclasses import replace

import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.errors import StudioError
from fast_core.reward.farm import TIE, Z_90, joined
from fast_core.reward.population import ROUNDS, STRONG_SHARE, Hyperprior, fit_population
from fast_core.scoring.measured import MEASURED

START = simulation.neutral_start(8)


@pytest.fixture
def z(world):
    return world[0]


@pytest.fixture
def labels(world):
    """labels(weights): the choices of simulated people, a row of weights each."""
    z, pairs, groups = world

    def simulate(weights, count=32, seed=3):
        return simulation.label(z, pairs, groups, weights, count, np.random.default_rng(seed))

    return simulate


def posteriors(z, choices, population):
    rows_by_person = choices.by_person()
    return [population.fit(z, choices[rows], person) for person, rows in rows_by_person.items()]


def test_before_any_label_what_is_noticed_first_is_wide_open_and_only_faults_lean(z, labels):
    by_measure = {feature.measure: feature for feature in MEASURED}
    start = Hyperprior.of([by_measure[name] for name in ("length", "lists", "repetition", "whole")])
    no_labels = labels(np.ones((1, 8)))[:0]
    prior = fit_population(z[:, :4], no_labels, start).prior()
    assert prior.weights == pytest.approx([0, 0, -0.2, 0.2])
    assert prior.errors == pytest.approx(np.hypot(0.12, 0.12) * np.array([4, 2, 1, 1]))


def test_people_are_pooled_where_they_agree_and_parted_where_they_differ(z, labels):
    weights = np.zeros((40, 8))
    weights[:, 0] = 1.0
    weights[:, 1] = [1.2, -1.2] * 20
    choices = labels(weights)
    population = fit_population(z, choices, START)
    assert population.prior().weights[:2] == pytest.approx([1, 0], abs=0.15)
    assert population.spread[0] < 0.35
    assert population.spread[1] == pytest.approx(1.2, abs=0.2)
    signs = [np.sign(posterior.weights[1]) for posterior in posteriors(z, choices, population)]
    assert signs == [1, -1] * 20


def test_a_persons_own_labels_are_not_counted_again_through_the_prior(z, labels):
    population = fit_population(z, labels(np.ones((1, 8))), START)
    assert population.prior(0).weights == pytest.approx(np.zeros(8), abs=1e-9)
    assert (population.prior(0).errors > population.prior().errors).all()
    assert (population.prior().weights > 0.01).all()


def test_the_very_first_persons_one_strong_taste_stands_out(z, labels):
    weights = np.zeros((1, 8))
    weights[0, 5] = -2
    choices = labels(weights, count=24, seed=0)
    posterior = fit_population(z, choices[:0], START).fit(z, choices)
    clear_of_zero = np.abs(posterior.weights) > Z_90 * posterior.errors
    assert np.flatnonzero(clear_of_zero).tolist() == [5]
    assert posterior.weights[5] < -1


def test_strong_tastes_are_expected_less_among_people_who_show_none(z, labels):
    population = fit_population(z, labels(np.zeros((40, 8))), START)
    assert population.strong_share < STRONG_SHARE / 3


def test_intervals_cover_the_true_weights_nine_times_in_ten(z, labels):
    weights = np.random.default_rng(5).normal(0.2, 0.6, (80, 8))
    choices = labels(weights)
    fits = posteriors(z, choices, fit_population(z, choices, START))
    misses = np.abs([posterior.weights for posterior in fits] - weights)
    errors = np.array([posterior.errors for posterior in fits])
    assert 0.85 <= np.mean(misses <= Z_90 * errors) <= 0.95


def test_labels_on_the_same_responses_count_for_less_than_on_different_ones(z, labels):
    shared = labels(np.ones((20, 8)))
    # The same scores, but every label has its own copies of the two responses.
    copies = z[shared.shown.ravel()]
    separate = replace(shared, shown=np.arange(len(copies)).reshape(-1, 2))
    from_shared = fit_population(z, shared, START).precision.trace()
    from_separate = fit_population(copies, separate, START).precision.trace()
    assert from_shared < 0.8 * from_separate


@pytest.mark.parametrize(
    ("others", "ties"),
    [
        pytest.param(np.eye(8)[np.arange(11) % 4] * 50, True, id="tie-heavy"),
        pytest.param(np.eye(8)[np.arange(11) % 4] * 50, False, id="noiseless"),
        pytest.param(np.zeros((11, 8)), False, id="careless"),
        pytest.param(np.eye(8)[[0] * 11] * -50, False, id="contrary"),
    ],
)
def test_other_people_do_not_wreck_a_profile(world, others, ties):
    z, pairs, groups = world
    z = np.column_stack([np.sign(z[:, :4]), z[:, 4:]])  # A response is a list or it is not.
    rng = np.random.default_rng(0)
    differ = z[pairs[:, 0], 0] != z[pairs[:, 1], 0]
    ada = simulation.label(z, pairs[differ], groups[differ], np.eye(8)[:1] * 50, 20, rng)
    theirs = simulation.label(z, pairs, groups, others, 32, rng, ties=ties)
    everybody = joined(ada, replace(theirs, person=theirs.person + 1))

    alone = fit_population(z, ada, START).fit(z, ada, 0)
    together = fit_population(z, everybody, START).fit(z, ada, 0)
    # Features that are exactly what people go by leave nothing but the prior to bound a weight.
    assert together.weights[0] == pytest.approx(alone.weights[0], rel=0.75)
    assert np.flatnonzero(np.abs(together.weights) > Z_90 * together.errors).tolist() == [0]


def test_people_fitted_together_get_what_each_gets_alone(z, labels):
    choices = labels(np.random.default_rng(0).normal(size=(5, 8)))[:-20]
    shown = np.pad(choices.shown, ((0, 0), (0, 98)), constant_values=-1)
    shown[3] = np.arange(100)
    shown[40, 2] = 399
    choices = replace(choices, shown=shown)
    population = fit_population(z, choices, START)
    together = population.fit_each(z, choices).values()
    for one, other in zip(together, posteriors(z, choices, population), strict=True):
        assert one.mean == pytest.approx(other.mean)
        assert one.covariance == pytest.approx(other.covariance)


def test_the_spread_settles_among_people_who_often_tie(z, labels, monkeypatch):
    choices = labels(np.full((30, 8), 0.3), count=24)
    ties = np.random.default_rng(0).random(len(choices)) < 0.3
    choices = replace(choices, chosen=np.where(ties, TIE, choices.chosen))
    settled = fit_population(z, choices, START).spread
    monkeypatch.setattr("fast_core.reward.population.SETTLED", 0)
    monkeypatch.setattr("fast_core.reward.population.ROUNDS", 150)
    assert fit_population(z, choices, START).spread == pytest.approx(settled, abs=0.05)


def test_a_fit_that_is_not_finite_is_an_error(z, labels):
    choices = labels(np.ones((2, 8)))
    broken = z.copy()
    broken[choices.shown[0, 0], 0] = np.nan
    with pytest.raises(StudioError, match="finite"):
        fit_population(broken, choices, START)
    with pytest.raises(StudioError, match="finite"):
        fit_population(z, choices, START).fit(broken, choices)


def test_padding_people_to_equal_length_adds_no_evidence(z, labels):
    uneven = labels(np.ones((2, 8)), count=20)[:-3]
    in_order = fit_population(z, uneven, START)
    backwards = fit_population(z, uneven[::-1], START)  # Now other labels serve as the padding.
    assert in_order.prior().mean == pytest.approx(backwards.prior().mean)


def test_a_large_study_learns_its_prior_from_each_persons_first_labels(z, labels, monkeypatch):
    choices = labels(np.ones((4, 8)))
    expected = fit_population(z, choices[choices.label % 32 < 10], START)
    monkeypatch.setattr("fast_core.reward.population.MOST_LABELS", 40)
    assert fit_population(z, choices, START).prior().mean == pytest.approx(expected.prior().mean)


def test_a_fit_can_be_held_up_after_each_batch_and_once_more_a_round(z, labels):
    two_batches = labels(np.ones((2, 8)))[:34]  # One person has 32 labels, and the other 2.
    reports = []
    fit_population(z, two_batches, START, report=reports.append)
    rounds, while_laying_out = divmod(len(reports), 3)
    assert 1 < rounds < ROUNDS
    assert while_laying_out == 2


def test_a_fit_is_the_same_whether_its_arrays_are_held_or_built_afresh(z, labels, monkeypatch):
    choices = labels(np.ones((3, 8)))[:70]
    held = fit_population(z, choices, START)
    monkeypatch.setattr("fast_core.reward.bayesian.HELD_OPTIONS", 1)
    assert np.array_equal(fit_population(z, choices, START).estimates, held.estimates)
