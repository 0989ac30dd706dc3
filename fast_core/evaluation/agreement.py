"""How much people agree with each other, and whether one person's clicks look careless."""

from math import exp, lgamma, log

import numpy as np


def krippendorff_alpha(units: np.ndarray, values: np.ndarray, counts: np.ndarray) -> float | None:
    """Nominal α = 1 - observed / expected disagreement, where `counts[i]` people gave `values[i]` to `units[i]`.

    None when no unit has two labels, or when only one value was ever given.
    """
    if not len(units):
        return None
    unit, value = (np.unique(ids, return_inverse=True)[1] for ids in (units, values))
    table = np.zeros((unit.max() + 1, value.max() + 1))
    np.add.at(table, (unit, value), counts)
    table = table[table.sum(axis=1) > 1]
    sizes, total = table.sum(axis=1), table.sum()
    expected = total**2 - (table.sum(axis=0) ** 2).sum()
    if not expected:
        return None
    observed = ((sizes**2 - (table**2).sum(axis=1)) / (sizes - 1)).sum()
    return float(1 - (total - 1) * observed / expected)


def chance_of_so_lopsided(left: int, total: int) -> float:
    """The two-sided binomial test of `left` picks in `total` against a fair coin."""
    ways = (lgamma(total + 1) - lgamma(k + 1) - lgamma(total - k + 1) for k in range(min(left, total - left) + 1))
    return min(1.0, 2 * sum(exp(count - total * log(2)) for count in ways))
