import numpy as np
import pytest

from fast_core.evaluation.checks import binomial_p_value, krippendorff_alpha


def alpha(*rows):
    return krippendorff_alpha(*np.array(rows).T)


def test_alpha_worked_by_hand():
    # Units aa, ab, bb, two ties and a lone label. By chance, a and b have 3/8 each and a tie 2/8.
    found = alpha(
        (1, 1, 2, 2), (2, 1, 1, 2), (2, 2, 1, 2), (3, 2, 2, 2), (4, 0, 2, 2), (5, 1, 1, 2)
    )
    assert found == pytest.approx(1 - (2 / 8) / (1 - (9 + 9 + 4) / 64))


def test_alpha_is_the_same_however_the_responses_are_numbered():
    def with_first(*firsts):
        rows = []
        for unit, first in enumerate(firsts):
            rows += [(unit, first, 3, 2), (unit, 3 - first, 1, 2)]
        return alpha(*rows, (9, firsts[0], 4, 3))

    assert with_first(1, 1, 1, 1) == with_first(2, 1, 2, 1) == with_first(2, 2, 2, 1)


@pytest.mark.parametrize("rows", [[(1, 1, 1, 2), (2, 2, 1, 2)], [(1, 0, 3, 2)]])
def test_there_is_no_alpha_without_two_labels_on_a_unit_or_with_ties_alone(rows):
    assert alpha(*rows) is None


def test_the_binomial_test_worked_by_hand():
    assert binomial_p_value(9, 10) == pytest.approx(2 * 11 / 1024)
    assert binomial_p_value(5, 10) == 1
    assert binomial_p_value(0, 0) == 1
