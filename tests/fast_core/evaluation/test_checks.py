import numpy as np
import pytest

from fast_core.evaluation import accuracy, checks, simulation
from fast_core.evaluation.agreement import chance_of_so_lopsided, krippendorff_alpha
from fast_core.reward.farm import Choices
from fast_core.reward.population import Start, fit_population


@pytest.fixture
def judged(world):
    z = world[0]
    texts = accuracy.Texts(z, Start.neutral(8), z[:, 7], z)

    def run(check, weights):
        choices = simulation.label(*world, weights, 32, np.random.default_rng(0))
        population = fit_population(z, choices[:0], texts.start)
        return [
            check(texts, choices[rows], lambda own, _: population.fit(z, own)) for rows in choices.by_person().values()
        ]

    return run


def test_random_clickers_are_told_that_no_clear_taste_was_found(judged):
    verdicts = [found.verdict for found in judged(checks.held_out, np.zeros((40, 8)))]
    assert verdicts.count("No clear taste was found.") >= 38


def test_a_real_taste_is_found_and_beats_the_length_baseline(judged):
    found = judged(checks.held_out, np.eye(8)[:5] * 3)
    assert all(result.clear and result.right > result.longer_right for result in found)


def test_other_peoples_labels_on_a_held_out_prompt_do_not_reach_the_prior():
    # Everybody agrees on 24 pairs, for reasons that the 32 features know nothing of.
    z, pair, person = np.random.default_rng(0).normal(size=(48, 32)), np.tile(np.arange(24), 12), np.arange(288) // 24
    choices = Choices(np.c_[2 * pair, 2 * pair + 1], pair * 0, person, pair, pair >= 0, np.arange(288))
    texts = accuracy.Texts(z, Start.neutral(32), z[:, 0], z)
    leaky, priors = fit_population(z, choices, texts.start), checks.priors_by_fold(texts, choices)
    assert checks.held_out(texts, choices[:24], lambda own, _: leaky.fit(z, own, 0)).right > 20
    assert checks.held_out(texts, choices[:24], lambda own, fold: priors[fold or 0].fit(z, own, 0)).right < 16


def test_the_learning_curve_starts_at_chance_and_rises(judged):
    [curves] = judged(checks.learning_curve, np.eye(8)[:1] * 3)
    assert curves[accuracy.OURS][0] == 0.5
    assert curves[accuracy.OURS][max(curves[accuracy.OURS])] > 0.75
    assert set(curves[checks.OTHERS].values()) == {0.5}


def test_wilsons_interval_for_eight_wins_in_ten():
    rate = checks.win_rate(8, 10)
    assert (rate.value, rate.low, rate.high) == pytest.approx((0.8, 0.490, 0.943), abs=1e-3)


def test_the_taste_map_puts_like_with_like_and_copes_with_one_person():
    points, _ = checks.taste_map(np.array([[1.0, 0, 0], [1.1, 0, 0], [-1, 0.2, 0]]))
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(0.1)
    assert checks.taste_map(np.ones((1, 3)))[0].tolist() == [[0, 0]]


def test_alpha_worked_by_hand():
    # Units aa, ab, bb, bb and a lone label. Observed disagreement is 2/8 and expected 30/56.
    units, values = np.array([1, 2, 2, 3, 4, 5]), np.array([0, 0, 1, 1, 1, 0])
    assert krippendorff_alpha(units, values, np.array([2, 1, 1, 2, 2, 1])) == pytest.approx(1 - (2 / 8) / (30 / 56))
    assert krippendorff_alpha(np.array([1, 2]), np.array([0, 1]), np.array([1, 1])) is None


def test_the_binomial_test_worked_by_hand():
    assert chance_of_so_lopsided(9, 10) == pytest.approx(2 * 11 / 1024)
    assert chance_of_so_lopsided(5, 10) == chance_of_so_lopsided(0, 0) == 1
