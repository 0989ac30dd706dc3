from dataclasses import replace

import numpy as np
import pytest

from fast_core.discovery import second_round
from fast_core.errors import StudioError
from fast_core.evaluation import accuracy, simulation
from fast_core.evaluation.accuracy import EVERYBODY, LONGER, OURS, SHUFFLED, Texts
from fast_core.reward.farm import TIE
from fast_core.reward.population import Start


@pytest.fixture
def texts(world):
    return Texts(world[0], Start.neutral(8), world[0][:, 7], world[0])


def people(world, weights, count=60):
    return simulation.label(*world, weights, count, np.random.default_rng(0))


def test_ours_parts_people_who_disagree_and_learns_nothing_from_shuffled_labels(world, texts):
    results, _ = accuracy.evaluate(texts, people(world, np.outer([2, -2] * 6, np.eye(8)[0])), sizes=[16])
    by_method = {result.method: result.accuracy for result in results}
    assert by_method[OURS].low > 0.7
    for name in (LONGER, EVERYBODY, SHUFFLED):
        assert by_method[name].low < 0.5 < by_method[name].high


def test_no_label_of_a_held_out_group_reaches_training_or_discovery(world, texts):
    choices = people(world, np.ones((4, 8)))
    choices = replace(choices, chosen=np.where(choices.label % 7, choices.chosen, TIE), unbiased=choices.label % 5 > 0)
    refined, tested = [], []

    def refine(train):
        refined.append(train)
        return texts

    def spy(known, train, test):
        assert train is refined[-1]
        assert not set(train.group) & set(test.group)
        assert np.bincount(train.person).tolist() == [8] * 4
        tested.extend(test.label)
        return accuracy.longer(known, train, test)

    accuracy.evaluate(texts, choices, sizes=[8], methods={LONGER: spy}, refine=refine)
    assert sorted(tested) == choices.label[(choices.chosen != TIE) & choices.unbiased].tolist()


def test_credit_and_log_loss_worked_by_hand():
    credit, loss = accuracy.outcomes(np.array([[0.8, 0.2], [0.8, 0.2], [0.5, 0.5]]), np.array([0, 1, 1]))
    assert credit.tolist() == [1, 0, 0.5]
    assert loss == pytest.approx(-np.log([0.8, 0.2, 0.5]))


def test_labels_on_a_single_prompt_cannot_be_evaluated(texts, choices_of):
    with pytest.raises(StudioError, match="too few labels"):
        accuracy.evaluate(texts, choices_of([[0, 1]], [0]))


@pytest.mark.parametrize(("signs", "found"), [([1] * 10, [2]), ([1, -1] * 5, [2]), ([0] * 10, [])])
def test_the_second_round_finds_a_left_out_feature_whether_or_not_people_agree_on_it(world, signs, found):
    weights = np.eye(8)[0] + 1.5 * np.outer(signs, np.eye(8)[6])
    known, spare = world[0][:, :4], world[0][:, 4:]
    picks, surprise = second_round.surprises(known, people(world, weights), Start.neutral(4))
    assert second_round.missing_features(known, spare, picks, surprise) == found
