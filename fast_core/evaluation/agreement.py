"""How much people agree with each other, and whether one person's clicks look careless."""

from math import exp, lgamma, log

import numpy as np


def krippendorff_alpha(units: np.ndarray, values: np.ndarray, counts: np.ndarray) -> float | None:
    """Krippendorff's nominal α = 1 - observed disagreement / expected disagreement.

    `counts[i]` people gave `values[i]` to `units[i]`. The result is None when no unit has two
    labels, or when only one value was ever given.
    """
    if not len(units):
        return None
    distinct_units, row = np.unique(units, return_inverse=True)
    distinct_values, column = np.unique(values, return_inverse=True)
    table = np.zeros((len(distinct_units), len(distinct_values)))
    np.add.at(table, (row, column), counts)
    table = table[table.sum(axis=1) > 1]

    # Ordered pairs of labels that disagree: among all the labels, then within each unit.
    total = table.sum()
    unlike_overall = total**2 - (table.sum(axis=0) ** 2).sum()
    if not unlike_overall:
        return None
    unit_sizes = table.sum(axis=1)
    unlike_by_unit = unit_sizes**2 - (table**2).sum(axis=1)
    unlike_within = (unlike_by_unit / (unit_sizes - 1)).sum()
    return float(1 - (total - 1) * unlike_within / unlike_overall)


def binomial_p_value(left: int, total: int) -> float:
    """The p-value of a two-sided binomial test of `left` picks in `total`, against a fair coin."""
    fewer = min(left, total - left)
    tail = sum(exp(_log_choose(total, k) - total * log(2)) for k in range(fewer + 1))
    return min(1.0, 2 * tail)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
