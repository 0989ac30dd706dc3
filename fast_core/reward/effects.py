"""What a person's weights do: their effect on each feature, and on the gap between two answers.

Features that move together share their weight, so no single weight may be sure. An *effect* is
how much more of a feature the responses that a person prefers have. It is Σλ, with Σ the features'
covariance among responses to the same prompt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.features import Feature
from fast_core.reward.farm import Z_90, Gaussian

CLEAR = 2.0  # Standard errors between an effect and zero.
MOST_GROUPS = 3
NEAR_SHARE = 0.7  # Of a group's strongest effect, which a feature needs to be in the group.
SAME_GROUP = 0.4  # The correlation with the group's strongest feature that it needs too.
RIDGE = 0.05

# By column, each member's effect in standard errors. The first member names the group.
Group = dict[int, float]

SLIGHT_WEIGHT = 0.2  # Below this, a person barely minds either way.
LEAST_INTEREST = 0.05  # Added to each weight, so that a large gap shows even where it is zero.


def steadied(covariance: np.ndarray) -> np.ndarray:
    """The covariance, made safe to invert."""
    return covariance + np.diag(RIDGE * covariance.diagonal() + 1e-9)


def _unscaled(posterior: Gaussian, covariance: np.ndarray) -> np.ndarray:
    errors = np.sqrt((covariance @ posterior.weight_covariance * covariance).sum(axis=1))
    return np.array([covariance @ posterior.weights, errors])


def estimate(posterior: Gaussian, covariance: np.ndarray) -> np.ndarray:
    """Two rows: each feature's effect, and its standard error."""
    covariance = steadied(covariance)
    return _unscaled(posterior, covariance) / np.sqrt(np.diag(covariance))


def clear_groups(
    features: Sequence[Feature], posterior: Gaussian, covariance: np.ndarray, usable: np.ndarray
) -> list[Group]:
    """Take the strongest clear effect, then the strongest that it does not explain, and so on.

    Only `usable` features count. Members keep the study's order, where the exact counts and the
    plainest names come first, unless the labels have singled one out. Length goes with too many
    others to join any group but its own.
    """
    is_length = np.array([feature.measure == "length" for feature in features])
    covariance = steadied(covariance)
    spread = np.sqrt(np.diag(covariance))
    groups = []
    for _ in range(MOST_GROUPS):
        means, errors = _unscaled(posterior, covariance) / spread
        clear = usable & (np.abs(means) > CLEAR * errors)
        if not clear.any():
            break
        leader = int(np.argmax(np.abs(means) * clear))
        correlations = covariance[leader] / (spread * spread[leader])
        strong = np.abs(means) >= NEAR_SHARE * abs(means[leader])
        members = usable & ~is_length & strong & (np.abs(correlations) >= SAME_GROUP)
        members[leader] = True
        columns = np.flatnonzero(members).tolist()
        if _outweighs(posterior, leader, columns[0], np.sign(means)):
            columns.sort(key=lambda column: column != leader)
        groups.append({column: float(means[column] / errors[column]) for column in columns})
        usable = usable & ~members
        explained = np.outer(covariance[leader], covariance[leader]) / covariance[leader, leader]
        covariance = covariance - explained
    return groups


def _outweighs(posterior: Gaussian, one: int, other: int, signs: np.ndarray) -> bool:
    """Whether one feature's own weight is surely the larger, each taken the way that it leans."""
    contrast = np.zeros(len(signs))
    contrast[one] += signs[one]
    contrast[other] -= signs[other]
    error = np.sqrt(contrast @ posterior.weight_covariance @ contrast)
    return bool(contrast @ posterior.weights > Z_90 * error)


@dataclass(frozen=True)
class Difference:
    feature: str
    gap: float  # In standard deviations.
    weight: float

    @property
    def liking(self) -> int:
        """1 if the gap is to the person's taste, -1 if against it, and 0 if they barely mind."""
        if abs(self.weight) < SLIGHT_WEIGHT:
            return 0
        return int(np.sign(self.gap * self.weight))


def differences(
    features: Sequence[Feature], gaps: np.ndarray, weights: np.ndarray
) -> list[Difference]:
    """Put each named feature's gap in z beside its weight. Those that matter most come first."""
    order = np.argsort(-np.abs(gaps) * (np.abs(weights) + LEAST_INTEREST), kind="stable")
    return [
        Difference(features[i].name, float(gaps[i]), float(weights[i]))
        for i in order
        if features[i].named
    ]
