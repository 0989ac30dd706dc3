import numpy as np
import pytest

from fast_core.features import Feature
from fast_core.reward.effects import Difference, differences


def test_differences_are_ordered_by_gap_times_weight_and_then_by_gap():
    names = ["small gap", "large gap", "mild", "strong"]
    features = [Feature(name, "How much?", "little", "much") for name in names]
    gaps = np.array([0.1, -3.0, 2.0, -1.0])
    weights = np.array([0.0, 0.0, 0.3, -2.0])
    assert differences(features, gaps, weights) == [
        Difference("strong", gap=-1.0, weight=-2.0),
        Difference("mild", gap=2.0, weight=0.3),
        Difference("large gap", gap=-3.0, weight=0.0),
        Difference("small gap", gap=0.1, weight=0.0),
    ]


@pytest.mark.parametrize(
    ("gap", "weight", "liking"),
    [(1, 0.2, 1), (-1, -0.2, 1), (-1, 2, -1), (1, -2, -1), (3, 0.19, 0), (3, -0.19, 0), (0, 2, 0)],
)
def test_a_gap_is_liked_if_it_goes_the_way_of_a_weight_that_is_not_slight(gap, weight, liking):
    assert Difference("Length", gap, weight).liking == liking
