import numpy as np

from fast_core.reward import selection
from fast_core.reward.farm import Belief


def test_a_pair_is_worth_most_where_the_weight_is_unknown():
    belief = Belief(np.zeros(3), np.diag([0.01, 1.0, 1.0]))
    known, unknown, identical = selection.gains(belief, np.array([[2.0, 0], [0, 2.0], [0, 0]]))
    assert unknown > 10 * known > identical == 0


def test_a_close_call_teaches_more_than_a_foregone_conclusion():
    belief = Belief(np.array([2.0, 2.0, 0]), np.eye(3) * 0.3)
    foregone, close = selection.gains(belief, np.array([[2.0, 2.0], [2.0, -2.0]]))
    assert close > foregone


def test_labels_have_stopped_helping_when_they_no_longer_change_predictions():
    differences = np.random.default_rng(0).normal(size=(500, 2))
    now, alike, unlike = (Belief.certain(np.array(weights)) for weights in ([2.0, 1.0], [1.5, 0.8], [2.0, -1.0]))
    assert selection.has_settled(now, alike, differences)
    assert not selection.has_settled(now, unlike, differences)
