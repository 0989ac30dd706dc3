import krippendorff
import numpy as np
import pytest

from fast_core.evaluation.checks import agreement, binomial_p_value, krippendorff_alpha
from fast_core.reward.farm import TIE


def alpha(*rows):
    return krippendorff_alpha(*np.array(rows).T)


def test_alpha_worked_by_hand():
    # Units aa, ab, bb, two ties and a lone label. By chance, a and b have 3/8 each and a tie 2/8.
    found = alpha(
        (1, 1, 2, 2), (2, 1, 1, 2), (2, 2, 1, 2), (3, 2, 2, 2), (4, 0, 2, 2), (5, 1, 1, 2)
    )
    assert found == pytest.approx(1 - (2 / 8) / (1 - (3 * 2 + 3 * 2 + 2 * 1) / (8 * 7)))


@pytest.mark.parametrize("seed", range(5))
def test_alpha_is_the_reference_packages_where_no_side_is_favoured(choices_of, seed):
    counts = np.random.default_rng(seed).integers([0, 2, 0], 5, (8, 3))  # Ties, a and b.
    counts = np.vstack([counts, counts[:, [0, 2, 1]]])
    expected = krippendorff.alpha(value_counts=counts, level_of_measurement="nominal")
    units, values = np.nonzero(counts)
    sizes = np.full(len(units), 2)
    assert krippendorff_alpha(units, values, counts[counts > 0], sizes) == pytest.approx(expected)

    unit, value = units.repeat(counts[counts > 0]), values.repeat(counts[counts > 0])
    shown = np.column_stack([2 * unit, 2 * unit + 1]).tolist()
    choices = choices_of(shown, np.where(value, value - 1, TIE).tolist())
    found = agreement(choices, seed)
    assert found.value == pytest.approx(expected)
    assert found.low < expected < found.high
    assert agreement(choices[unit < 9], seed) is None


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
