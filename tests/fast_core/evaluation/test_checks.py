from dataclasses import replace

import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.evaluation import accuracy, checks
from fast_core.evaluation.accuracy import Texts
from fast_core.reward.farm import TIE, Choices, Gaussian
from fast_core.reward.population import fit_population
from fast_core.reward.verdict import pick_gaps


def texts_of(z):
    return Texts(z=z, start=simulation.neutral_start(z.shape[1]), lengths=z[:, -1], embeddings=z)


@pytest.fixture
def check_each(world):
    """check_each(check, weights): the check's result on 32 labels from each simulated person."""
    z, pairs, groups = world
    texts = texts_of(z)

    def run(check, weights):
        choices = simulation.label(z, pairs, groups, weights, 32, np.random.default_rng(0))
        population = fit_population(z, choices[:0], texts.start)

        def fit(train, fold):
            return population.fit(z, train)

        return [check(texts, choices[rows], fit) for rows in choices.by_person().values()]

    return run


def test_random_clickers_cannot_be_forecast(check_each):
    results = check_each(checks.held_out, np.zeros((40, 8)))
    assert sum(result.beats_guessing for result in results) <= 1


def test_a_real_taste_is_found_and_beats_the_length_baseline(check_each):
    for result in check_each(checks.held_out, np.eye(8)[:5] * 3):
        assert result.beats_guessing
        assert result.right > result.longer_right


def test_held_out_counts_worked_by_hand(choices_of):
    texts = texts_of(np.array([[0.0], [1.0]]))
    choices = choices_of([[0, 1]] * 8, [0] * 6 + [1, TIE])
    choices = replace(choices, unbiased=choices.label >= 4)
    four_in_five_for_the_shorter = Gaussian.certain(np.array([-np.log(4)]))
    result = checks.held_out(texts, choices, lambda train, fold: four_in_five_for_the_shorter)
    assert (result.picks, result.right, result.longer_right) == (7, 6, 1)
    assert (result.random_picks, result.random_right) == (3, 2)
    assert result.log_odds == pytest.approx(6 * np.log(0.8 / 0.5) + np.log(0.2 / 0.5))
    assert not result.enough


def test_a_pick_is_forecast_from_earlier_labels_on_other_groups_alone(choices_of):
    choices = replace(choices_of([[0, 1]] * 60, [0] * 60), group=np.arange(60) % 7)
    forecast = []
    for split in checks._forecasts(choices):
        assert split.train.label.max(initial=-1) < split.test.label.min()
        assert not set(split.train.group) & set(split.test.group)
        forecast.extend(split.test.label)
    assert sorted(forecast) == choices.label.tolist()


@pytest.mark.parametrize(
    ("right", "picks", "odds", "clear"),
    [
        (11, 20, 50, False),  # 55% is never called clear,
        (220, 400, 1e6, False),
        (6, 6, 50, False),  # nor are a few picks.
        (14, 20, 50, True),
        (14, 20, 2, False),
    ],
)
def test_forecasts_beat_guessing_only_if_they_lead_and_that_is_no_luck(right, picks, odds, clear):
    held_out = checks.HeldOut(
        picks, right, 0, picks, right, np.log(odds), picks / 2, picks**0.5 / 2
    )
    assert held_out.beats_guessing == clear


def test_other_peoples_labels_on_a_held_out_prompt_do_not_reach_the_prior():
    # Twelve people agree on 24 pairs, for reasons that the 32 features know nothing of.
    z = np.random.default_rng(0).normal(size=(48, 32))
    person, pair = np.divmod(np.arange(12 * 24), 24)
    choices = Choices(
        shown=np.column_stack([2 * pair, 2 * pair + 1]),
        chosen=np.zeros_like(pair),
        person=person,
        group=pair,
        unbiased=np.ones(len(pair), dtype=bool),
        label=np.arange(len(pair)),
    )
    texts = texts_of(z)
    from_all_labels = fit_population(z, choices, texts.start)
    by_fold = checks.priors_by_fold(texts, choices)

    def leaky_fit(train, fold):
        return from_all_labels.fit(z, train, person=0)

    def fair_fit(train, fold):
        return by_fold[fold].fit(z, train, person=0)

    assert checks.held_out(texts, choices[:24], leaky_fit).right > 20
    assert checks.held_out(texts, choices[:24], fair_fit).right < 16


def test_the_learning_curve_starts_at_chance_and_rises(check_each):
    [curves] = check_each(checks.learning_curve, np.eye(8)[:1] * 3)
    ours = curves[accuracy.OURS]
    assert list(ours)[:-1] == [0, 2, 4, 8, 16]
    assert ours[0] == 0.5
    assert ours[max(ours)] > 0.75
    assert set(curves[checks.OTHERS].values()) == {0.5}


def test_a_pick_is_set_against_the_mean_of_those_passed_over(choices_of):
    z = np.array([[5.0], [1.0], [2.0]])
    picks = choices_of([[0, 1, 2], [0, 1, -1]], [0, 1])
    assert pick_gaps(z, picks)[:, 0] == pytest.approx([3.5, -4])


def test_wilsons_interval_for_eight_wins_in_ten():
    rate = checks.win_rate(8, 10)
    assert (rate.value, rate.low, rate.high) == pytest.approx((0.8, 0.490, 0.943), abs=1e-3)
