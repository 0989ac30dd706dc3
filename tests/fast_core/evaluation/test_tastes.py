from dataclasses import replace

import numpy as np
import pytest

from fast_core.evaluation.groups import Tastes, taste_map


@pytest.mark.parametrize("sign", [1, -1])
def test_the_taste_map_keeps_distances_and_does_not_flip(sign):
    points, axes = taste_map(sign * np.array([[1.0, 0, 0], [1.1, 0, 0], [-1, 0.2, 0]]))
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(0.1)
    assert axes[0, 0] > 0.9
    assert axes[1, 1] > 0.9


def test_the_taste_map_copes_with_one_person():
    points, _ = taste_map(np.ones((1, 3)))
    assert points.tolist() == [[0, 0]]


@pytest.fixture
def tastes():
    """All agree on the first feature, they split on the second, and Cy alone minds the third."""
    return Tastes(
        ids=(1, 2, 3),
        names=("Ada", "Bo", "Cy"),
        simulated=np.zeros(3, bool),
        labels=np.full(3, 10),
        features=("Length", "Lists", "Jargon"),
        weights=np.array([[-2.0, 1.0, 0.0], [-2.0, -1.0, 0.0], [-2.0, 0.0, -2.4]]),
        points=np.array([[1.0, -1.0], [-1.0, 1.0], [0.0, 2.0]]),
        axes=np.array([[0.1, 0.6, -0.8], [0.1, 0.9, 0.4]]),
    )


def test_people_are_ordered_along_the_first_axis(tastes):
    assert tastes.people_in_order().tolist() == [1, 2, 0]


def test_features_are_ordered_by_size(tastes):
    assert tastes.features_by_size().tolist() == [0, 1, 2]  # Cy's 2.4 counts as 2.


def test_one_huge_weight_moves_neither_the_heat_maps_scale_nor_its_order(tastes):
    weights = tastes.weights.copy()
    weights[2, 2] = 500
    with_outlier = replace(tastes, weights=weights)
    assert with_outlier.typical_top_weight == 2
    assert with_outlier.features_by_size()[0] == 0


def test_an_axis_is_led_by_a_second_feature_only_if_that_is_half_as_strong(tastes):
    assert tastes.leading_features(0) == [2, 1]
    assert tastes.leading_features(1) == [1]
