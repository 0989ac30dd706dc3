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
    """Gather the included people's weights, or None while none of them has a label."""
    labelled = [analysis.people[person_id] for person_id in analysis.rows]
    shown = [person for person in labelled if include(person)]
    if not shown:
        return None
    weights = np.array([analysis.beliefs[person.id].weights for person in shown])
    points, axes = taste_map(weights)
    return Tastes(
        ids=tuple(person.id for person in shown),
        names=tuple(map(name, shown)),
        simulated=np.array([person.origin == "simulated" for person in shown]),
        labels=np.array([len(analysis.rows[person.id]) for person in shown]),
        features=tuple(feature.name for feature in analysis.scored.features),
        weights=weights,
        errors=np.array([analysis.beliefs[person.id].errors for person in shown]),
        points=points,
        axes=axes,
    )
