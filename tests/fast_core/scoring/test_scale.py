import numpy as np

from fast_core.scoring.scale import Scale


def test_a_constant_feature_scores_zero_and_a_freak_score_is_clipped():
    scale = Scale.of(np.array([[1.0, 0.0], [1.0, 4.0]]))
    assert scale(np.array([[1.0, 4.0], [1.0, 99.0]])).tolist() == [[0, 1], [0, 3]]
