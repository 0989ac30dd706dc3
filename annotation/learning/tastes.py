"""Many people's weights side by side."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from annotation.learning.analysis import Analysis
from fast_core.evaluation.checks import taste_map
from storage.people import Person


@dataclass(frozen=True)
class Tastes:
    """Arrays have a row per person and a column per feature."""

    ids: tuple[int, ...]
    names: tuple[str, ...]
    simulated: np.ndarray
    labels: np.ndarray
    features: tuple[str, ...]
    weights: np.ndarray
    errors: np.ndarray
    points: np.ndarray  # On the taste map,
    axes: np.ndarray  # whose two axes are these mixes of the features.


def tastes(
    analysis: Analysis,
    include: Callable[[Person], bool] = lambda person: not person.excluded,
    name: Callable[[Person], str] = lambda person: person.name,
) -> Tastes | None:
    """None while nobody included has a label."""
    shown = [analysis.people[person_id] for person_id in analysis.rows if include(analysis.people[person_id])]
    if not shown:
        return None
    weights = np.array([analysis.beliefs[person.id].weights for person in shown])
    return Tastes(
        tuple(person.id for person in shown),
        tuple(map(name, shown)),
        np.array([person.origin == "simulated" for person in shown]),
        np.array([len(analysis.rows[person.id]) for person in shown]),
        tuple(feature.name for feature in analysis.scored.features),
        weights,
        np.array([analysis.beliefs[person.id].errors for person in shown]),
        *taste_map(weights),
    )
