import numpy as np
import pytest

from fast_core.reward import selection
from fast_core.reward.farm import Gaussian


def gains(posterior, differences):
    return selection.gains(posterior, differences)[0]


def test_the_gain_worked_by_hand():
    # With one pair x = 1 and Σ = 24/π, the damping is 1/2, so c = M = 1/8.
    variance = 24 / np.pi
    posterior = Gaussian(mean=np.zeros(2), covariance=np.eye(2) * variance)
    expected = (variance / 8) ** 2 / (1 + variance / 8)
    assert gains(posterior, np.array([[1.0]])) == pytest.approx([expected])


def test_a_pair_is_worth_most_where_the_weight_is_unknown():
    posterior = Gaussian(mean=np.zeros(3), covariance=np.diag([0.01, 1.0, 1.0]))
    known, unknown, identical = gains(posterior, np.array([[2.0, 0], [0, 2.0], [0, 0]]))
    assert unknown > 10 * known > 0
    assert identical == 0


def test_a_close_call_teaches_more_than_a_foregone_conclusion():
    posterior = Gaussian(mean=np.array([2.0, 2.0, 0]), covariance=np.eye(3) * 0.3)
    foregone, close = gains(posterior, np.array([[2.0, 2.0], [2.0, -2.0]]))
    assert close > 10 * foregone


@pytest.mark.parametrize(
    ("earlier_weights", "settled"),
    [([1.5, 0.75], True), ([2.0, 1.4], True), ([2.0, -1.0], False)],
    ids=["the same predictions", "only toss-ups differ", "clear cases differ"],
)
def test_labels_have_stopped_helping_when_they_no_longer_gain_accuracy(earlier_weights, settled):
    differences = np.random.default_rng(0).normal(size=(500, 2))
    now = Gaussian.certain(np.array([2.0, 1.0]))
    earlier = Gaussian.certain(np.array(earlier_weights))
    assert selection.has_settled(now, earlier, differences) == settled


def test_a_pair_on_which_the_posterior_dares_a_forecast_is_worth_more_than_its_gain():
    posterior = Gaussian(np.array([1.0, 0, 0]), np.eye(3))
    differences = np.array([[2.0, 0], [0, 2.0]])
    dared, toss_up = selection.worth(posterior, differences) / gains(posterior, differences)
    assert toss_up == 1
    assert 1.5 < dared < 2
