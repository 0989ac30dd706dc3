"""A second round of discovery: which other features explain the choices that the current ones get wrong?"""

import numpy as np

from fast_core.discovery import NEAR_DUPLICATE, correlations
from fast_core.population import Start, fit_population
from fast_core.reward import TIE, Choices

MOST_ADDED = 4
THRESHOLD = 3.5  # In standard errors. Among a hundred useless candidates, one seldom passes.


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

    # Labels on one pair share its quirks, so they count as one piece of evidence about everybody.
    pair = np.unique(np.sort(picks.shown, axis=1), axis=0, return_inverse=True)[1].ravel()
    by_pair = np.zeros((pair.max() + 1, slope.shape[1]))
    np.add.at(by_pair, pair, slope)
    shared = np.abs(_standardised(by_pair))
    each = np.array([_standardised(slope[rows]) for rows in picks.by_person().values()])
    # Wilson and Hilferty's cube root turns the mean of squared normals into a normal.
    tail = 2 / (9 * len(each))
    personal = (np.cbrt((each**2).mean(axis=0)) - 1 + tail) / np.sqrt(tail)
    strength = np.maximum(shared, personal)

    taken = list(range(z.shape[1]))
    for column in np.argsort(-strength):
        if strength[column] > THRESHOLD and alike[z.shape[1] + column, taken].max() < NEAR_DUPLICATE:
            taken.append(z.shape[1] + int(column))
    return [column - z.shape[1] for column in taken[z.shape[1] :]][:MOST_ADDED]


def _standardised(slopes: np.ndarray) -> np.ndarray:
    return slopes.sum(axis=0) / np.sqrt((slopes**2).sum(axis=0) + 1e-9)
