import numpy as np
import pytest

from fast_core.evaluation.population import Reason, win_rates
from fast_core.features import Feature
from fast_core.reward.farm import TIE


def test_win_rates_worked_by_hand(choices_of):
    choices = choices_of([[0, 1], [1, 0], [0, 1], [0, 1], [0, 1]], [0, 1, 1, TIE, 0])
    models = [
        ["big", "small"],
        ["small", "big"],
        ["big", "small"],
        ["big", "small"],
        ["big", "big"],
    ]
    big, small = win_rates(
        [Feature("Length", "", "", "")],
        np.array([[1.0], [-1.0]]),
        choices,
        models,
        weights={0: np.array([0.25])},
        names={0: "Ada"},
        seed=0,
    )
    assert (big.model, big.labels, big.by_person["Ada"].labels) == ("big", 4, 4)
    assert (big.win_rate.value, small.win_rate.value) == pytest.approx((2.5 / 4, 1.5 / 4))
    assert big.win_rate.low < 0.5 < big.win_rate.high
    assert (big.reasons, small.reasons) == (
        (Reason("Length", 2, 0.5),),
        (Reason("Length", -2, -0.5),),
    )
