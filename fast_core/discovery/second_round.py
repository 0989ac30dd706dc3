"""A second round of discovery: which other features explain the choices that the current ones get wrong?"""

import numpy as np

from fast_core.discovery.first_round import NEAR_DUPLICATE, correlations
from fast_core.reward.farm import TIE, Choices
from fast_core.reward.population import Start, fit_population

MOST_ADDED = 4
THRESHOLD = 3.0  # In standard errors. About one study in ten gains a useless feature by chance.


def surprises(z: np.ndarray, choices: Choices, start: Start) -> tuple[Choices, np.ndarray]:
    """The picks, and for each shown response: picked (1 or 0) less its predicted chance."""
    population = fit_population(z, choices, start)
    picks, own = choices[choices.chosen != TIE], choices.by_person()
    surprise = np.eye(picks.shown.shape[1])[picks.chosen]
    for person, rows in picks.by_person().items():
        surprise[rows] -= population.fit(z, choices[own[person]], person).chances(z, picks[rows])
    return picks, surprise


def missing_features(z: np.ndarray, candidates: np.ndarray, picks: Choices, surprise: np.ndarray) -> list[int]:
    """Columns of `candidates` that go with the surprises, for everybody or person by person.

    This is a score test on the part of each candidate that the current features do not already carry.
    """
    if len(picks) < 2:
        return []
    known, new = (picks.options(values).reshape(-1, values.shape[1]) for values in (z, candidates))
    alike = np.abs(correlations(np.hstack([known, new])))
    ridge = known.T @ known + np.eye(z.shape[1]) * 10
    novel = (new - known @ np.linalg.solve(ridge, known.T @ new)).reshape(*surprise.shape, -1)
    slope = (novel * surprise[..., None]).sum(axis=1)

    # Labels in one group share their responses' quirks, so they count as one piece of evidence.
    strength = np.abs(_standardised(slope, picks.group))
    each = np.array([_standardised(slope[rows], picks.group[rows]) for rows in picks.by_person().values()])
    if len(each) > 1:
        # Do people differ more than chance? Wilson and Hilferty's cube root turns a variance into a normal.
        tail = 2 / (9 * (len(each) - 1))
        strength = np.maximum(strength, (np.cbrt(each.var(axis=0, ddof=1)) - 1 + tail) / np.sqrt(tail))

    taken = list(range(z.shape[1]))
    for column in np.argsort(-strength):
        if strength[column] > THRESHOLD and alike[z.shape[1] + column, taken].max() < NEAR_DUPLICATE:
            taken.append(z.shape[1] + int(column))
    return [column - z.shape[1] for column in taken[z.shape[1] :]][:MOST_ADDED]


def _standardised(slopes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    distinct, group = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(distinct), slopes.shape[1]))
    np.add.at(sums, group, slopes)
    return sums.sum(axis=0) / np.sqrt((sums**2).sum(axis=0) + 1e-9)
