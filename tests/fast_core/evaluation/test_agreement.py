import numpy as np
import pytest

from fast_core.evaluation.agreement import binomial_p_value, krippendorff_alpha


def test_alpha_worked_by_hand():
    # Units aa, ab, bb, bb and a lone label. Observed disagreement is 2/8 and expected 30/56.
    alpha = krippendorff_alpha(
        units=np.array([1, 2, 2, 3, 4, 5]),
        values=np.array([0, 0, 1, 1, 1, 0]),
        counts=np.array([2, 1, 1, 2, 2, 1]),
    )
    assert alpha == pytest.approx(1 - (2 / 8) / (30 / 56))


def test_there_is_no_alpha_when_no_unit_has_two_labels():
    alpha = krippendorff_alpha(units=np.array([1, 2]), values=np.array([0, 1]), counts=np.ones(2))
    assert alpha is None


def test_the_binomial_test_worked_by_hand():
    assert binomial_p_value(9, 10) == pytest.approx(2 * 11 / 1024)
    assert binomial_p_value(5, 10) == 1
    assert binomial_p_value(0, 0) == 1
