import numpy as np
import pytest

from fast_core.evaluation.tastes import taste_map


@pytest.mark.parametrize("sign", [1, -1])
def test_the_taste_map_keeps_distances_and_does_not_flip(sign):
    points, axes = taste_map(sign * np.array([[1.0, 0, 0], [1.1, 0, 0], [-1, 0.2, 0]]))
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(0.1)
    assert axes[0, 0] > 0.9
    assert axes[1, 1] > 0.9


def test_the_taste_map_copes_with_one_person():
    points, _ = taste_map(np.ones((1, 3)))
    assert points.tolist() == [[0, 0]]
