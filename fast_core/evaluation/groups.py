"""Many people's weights side by side: the taste map, and any groups of like taste.

Any cloud of people can be cut into groups. A cut is reported only if it is much tighter than the
same cut through a Gaussian cloud of the same shape, and comes back when people are resampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fast_core.features import Feature
from fast_core.reward import effects
from fast_core.reward.farm import Choices, Gaussian
from fast_core.reward.population import Population
from fast_core.tuning.ranking import steerable

FEWEST_LABELS = 8  # With fewer, a person's weights are mostly the prior's.
SMALLEST_GROUP = 3
MOST_GROUPS = 8
MOST_PEOPLE = 400  # A sample of this size makes the groups, and the rest join the nearest.
DIMENSIONS = 4
DRAWS = 100
TIGHTER = 3.5  # Standard deviations of the Gaussian clouds' tightness.
MARKED = 0.3  # Of the largest gap in effect between a group and the rest, to describe it.
STABLE = 0.75  # A group's mean overlap (Jaccard's) with its match in a resample.


@dataclass(frozen=True)
class Tastes:
    """Arrays have a row per person and a column per feature."""

    ids: tuple[int, ...]
    names: tuple[str, ...]
    simulated: np.ndarray
    labels: np.ndarray
    features: tuple[str, ...]
    weights: np.ndarray
    points: np.ndarray  # On the taste map,
    axes: np.ndarray  # whose two axes are these mixes of the features.
    fingerprint: str = ""

    @property
    def typical_top_weight(self) -> float:
        """The size of the middle person's largest weight, which no outlier can move."""
        return float(np.quantile(np.abs(self.weights).max(axis=1), 0.5, method="lower"))

    def people_in_order(self) -> np.ndarray:
        """Order the people so that similar ones are neighbours."""
        return np.argsort(self.points[:, 0])

    def features_by_size(self) -> np.ndarray:
        """Order the features by their mean absolute weight, outliers clipped, largest first."""
        sizes = np.minimum(np.abs(self.weights), self.typical_top_weight)
        return np.argsort(-sizes.mean(axis=0))

    def leading_features(self, axis: int) -> list[int]:
        """The one or two features that make up most of an axis of the map."""
        shares = np.abs(self.axes[axis])
        return [i for i in np.argsort(-shares)[:2] if shares[i] > 0.5 * shares.max()]


def taste_map(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Place people on the first two principal axes of their weights. Returns points and axes."""
    centred = weights - weights.mean(axis=0)
    _, _, components = np.linalg.svd(centred, full_matrices=False)
    axes = np.zeros((2, weights.shape[1]))  # One person or one feature leaves the second at zero.
    for row, component in enumerate(components[:2]):
        # Fixing the sign keeps the map from flipping between one vote and the next.
        axes[row] = component * np.sign(component[np.abs(component).argmax()])
    return centred @ axes.T, axes


@dataclass(frozen=True)
class Cluster:
    rows: np.ndarray
    stability: float


def comparable_weights(
    population: Population, z: np.ndarray, choices: Choices
) -> tuple[list[int], np.ndarray]:
    """The people who have enough labels to be placed, and a row of weights for each.

    No weight is taken for a strong taste, as that would itself pull people apart into camps.
    """
    posteriors = replace(population, strong_share=0.0).fit_each(z, choices)
    ids = [person for person, rows in choices.by_person().items() if len(rows) >= FEWEST_LABELS]
    return ids, np.array([posteriors[person].weights for person in ids])


def clusters(weights: np.ndarray, covariance: np.ndarray, seed: int) -> list[Cluster]:
    """Group the rows of `weights`, largest group first. `covariance` is that of the features."""
    counts = range(2, min(MOST_GROUPS, len(weights) // SMALLEST_GROUP) + 1)
    if not counts:
        return []
    rng = np.random.default_rng(seed)
    # Here the distance between two people is how differently they reward the study's responses.
    points = (weights - weights.mean(axis=0)) @ np.linalg.cholesky(effects.steadied(covariance))
    points = points @ np.linalg.svd(points, full_matrices=False)[2][:DIMENSIONS].T
    sample = rng.permutation(points)[:MOST_PEOPLE]

    clouds = rng.normal(size=(DRAWS, *sample.shape)) * sample.std(axis=0)
    by_chance = np.array([_looseness(cloud, counts) for cloud in clouds])
    gaps = by_chance.mean(axis=0) - _looseness(sample, counts)
    for place in np.argsort(-gaps):
        if gaps[place] <= TIGHTER * by_chance[:, place].std():
            continue
        groups = _members(points, sample, counts[place])
        if groups.sum(axis=1).min() < SMALLEST_GROUP:
            continue
        resamples = (rng.choice(sample, len(sample)) for _ in range(DRAWS))
        overlaps = [_overlap(groups, _members(points, drawn, counts[place])) for drawn in resamples]
        stability = np.mean(overlaps, axis=0)
        if stability.min() >= STABLE:
            found = map(Cluster, map(np.flatnonzero, groups), stability.tolist())
            return sorted(found, key=lambda cluster: -len(cluster.rows))
    return []


def _tree(points: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import ward  # It would add a third of a second to every start.

    return ward(points)


def _looseness(points: np.ndarray, counts: range) -> np.ndarray:
    """For each number of groups, the log of the share of the variance that is left within them."""
    within = np.cumsum(_tree(points)[:, 2] ** 2) + 1e-12  # After each of Ward's merges.
    return np.log(within[[-count for count in counts]] / within[-1])


def _members(points: np.ndarray, sample: np.ndarray, count: int) -> np.ndarray:
    """Cut the sample into groups, and say which points are nearest to each, as (group, point)."""
    groups = {row: [row] for row in range(len(sample))}
    for merged, (one, other, *_) in enumerate(_tree(sample)[: 1 - count].astype(int), len(sample)):
        groups[merged] = groups.pop(one) + groups.pop(other)
    centres = np.array([sample[rows].mean(axis=0) for rows in groups.values()])
    nearest = np.linalg.norm(points - centres[:, None], axis=2).argmin(axis=0)
    return nearest == np.arange(count)[:, None]


def _overlap(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each group's intersection over union with the one among the others that is most like it."""
    both = (groups[:, None] & others).sum(axis=2)
    either = (groups[:, None] | others).sum(axis=2)
    return (both / either).max(axis=1)


def likes(
    features: Sequence[Feature], weights: np.ndarray, rows: np.ndarray, covariance: np.ndarray
) -> list[str]:
    """The ends that these people clearly prefer, and prefer more than the others do."""
    inside = weights[rows]
    mean = inside.mean(axis=0)
    to_effects = covariance / np.sqrt(np.diag(effects.steadied(covariance)))[:, None]
    own = to_effects @ mean
    beyond_others = own - to_effects @ np.delete(weights, rows, axis=0).mean(axis=0)
    # Of two opposed camps, each has half the gap between them as its own.
    marked = np.minimum(2 * np.abs(own), np.sign(own) * beyond_others)
    usable = marked > MARKED * np.abs(beyond_others).max()
    usable &= [steerable(feature) for feature in features]

    mean_covariance = np.atleast_2d(np.cov(inside.T)) / len(inside) + 1e-9 * np.eye(len(mean))
    posterior = Gaussian(np.append(mean, 0), np.pad(mean_covariance, (0, 1)))
    groups = effects.clear_groups(features, posterior, covariance, usable)
    # Among people who agree, even a quirk of the responses is clear. So it must also weigh enough.
    weighs = {next(iter(group)): mean[list(group)] @ np.sign(own[list(group)]) for group in groups}
    return [
        features[head].high if own[head] > 0 else features[head].low
        for head, weight in weighs.items()
        if weight >= MARKED * max(weighs.values())
    ]
