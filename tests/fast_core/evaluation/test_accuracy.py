from dataclasses import replace

import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.errors import StudioError
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import EVERYBODY, LONGER, OURS, PAPER, PROBE, SHUFFLED, Texts
from fast_core.reward.farm import TIE


@pytest.fixture
def texts(world):
    z, _, _ = world
    return Texts(z=z, start=simulation.neutral_start(8), lengths=z[:, 7], embeddings=z)


def labels(world, weights):
    z, pairs, groups = world
    return simulation.label(z, pairs, groups, weights, 60, np.random.default_rng(0))


def test_only_personal_fits_to_true_labels_predict_people_who_disagree(world, texts):
    weights = np.zeros((12, 8))
    weights[:, 0] = [2, -2] * 6
    results, _ = accuracy.evaluate(texts, labels(world, weights), sizes=[16])
    by_method = {result.method: result for result in results}

    ours = by_method[OURS]
    assert ours.accuracy.low > 0.7
    assert ours.log_loss.high < np.log(2)
    margin = ours.accuracy.value - by_method[LONGER].accuracy.value
    assert ours.over_longer.value == pytest.approx(margin)
    for name in (PAPER, PROBE):
        assert by_method[name].accuracy.low > 0.6
    for name in (LONGER, EVERYBODY, SHUFFLED):
        assert by_method[name].accuracy.low < 0.5 < by_method[name].accuracy.high


def test_no_label_of_a_held_out_group_reaches_training_or_discovery(world, texts):
    choices = labels(world, np.ones((4, 8)))
    is_tie = choices.label % 7 == 0
    is_random = choices.label % 5 > 0
    choices = replace(choices, chosen=np.where(is_tie, TIE, choices.chosen), unbiased=is_random)
    tested = []

    def spy(split_texts, train, test):
        assert not set(train.group) & set(test.group)
        assert np.bincount(train.person).tolist() == [8] * 4
        tested.extend(test.label)
        return accuracy.longer(split_texts, train, test)

    accuracy.evaluate(texts, choices, sizes=[8], methods={LONGER: spy})
    assert sorted(tested) == choices.label[~is_tie & is_random].tolist()


def test_the_length_baseline_worked_by_hand(texts, choices_of):
    texts = replace(texts, lengths=np.array([10, 50, 10]))
    # The longer wins three times and loses once. A tie and an equal pair say nothing.
    train = choices_of([[0, 1]] * 5 + [[0, 2]], [1, 1, 1, 0, TIE, 0])
    probabilities = accuracy.longer(texts, train, test=choices_of([[0, 1], [0, 2]], [0, 0]))
    assert probabilities == pytest.approx(np.array([[2 / 6, 4 / 6], [0.5, 0.5]]))


def test_credit_and_log_loss_worked_by_hand():
    probabilities = np.array([[0.8, 0.2], [0.8, 0.2], [0.5, 0.5]])
    credit, log_loss = accuracy.outcomes(probabilities, np.array([0, 1, 1]))
    assert credit.tolist() == [1, 0, 0.5]
    assert log_loss == pytest.approx(-np.log([0.8, 0.2, 0.5]))


def test_every_person_counts_the_same_however_many_labels_they_gave(choices_of):
    test = replace(choices_of([[0, 1]] * 4, [0] * 4), person=np.array([0, 0, 0, 1]))
    assert accuracy.estimator(test, seed=0)(np.array([1.0, 1, 1, 0])).value == 0.5


@pytest.mark.parametrize("varying", ["person", "group"])
def test_an_interval_allows_for_differences_between_people_and_between_groups(choices_of, varying):
    # 25 people label the same 25 groups, and the value follows just one of the two.
    person, group = np.divmod(np.arange(625), 25)
    test = replace(choices_of([[0, 1]] * 625, [0] * 625), person=person, group=group)
    values = getattr(test, varying) / 24
    estimate = accuracy.estimator(test, seed=0)(values)
    standard_error = values.std() / np.sqrt(25)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * standard_error, rel=0.1)


def test_labels_on_a_single_prompt_cannot_be_evaluated(texts, choices_of):
    with pytest.raises(StudioError, match="too few labels"):
        accuracy.evaluate(texts, choices_of([[0, 1]], [0]))


def test_four_hits_in_four_leave_much_doubt(choices_of):
    test = replace(choices_of([[0, 1]] * 4, [0] * 4), group=np.arange(4))
    estimate = accuracy.estimator(test, seed=0)
    share = estimate(np.ones(4), accuracy.SHARE)
    assert (share.value, share.low, share.high) == pytest.approx((1, 0.45, 1), abs=0.01)
    gain = estimate(np.zeros(4), accuracy.GAIN)
    assert (gain.value, gain.low, gain.high) == pytest.approx((0, -0.49, 0.49), abs=0.01)


@pytest.mark.parametrize(
    ("most", "sizes"), [(3, [3]), (16, [4, 8, 16]), (150, [4, 8, 16, 32, 64, 128, 150])]
)
def test_the_curve_ends_at_the_most_labels_that_anybody_has(most, sizes):
    assert accuracy.sizes_up_to(most) == sizes
