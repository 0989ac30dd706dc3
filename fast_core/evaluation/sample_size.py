"""How many people and labels a study needs, by simulating it on its own responses."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fast_core.data import Progress, Report
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from fast_core.evaluation.population import FEWEST_FOR_SPREAD, SIGNIFICANT, shared_weights
from fast_core.features import Feature
from fast_core.reward.farm import Choices
from fast_core.reward.population import Hyperprior, fit_population
from fast_core.reward.verdict import stated_likings

PEOPLE = (10, 30, 100)
LABELS = (16, 32, 64)
EFFECT = 0.7  # The mean weight that a study should find. It doubles the odds of being picked.
MOST_PEOPLE = 1_000
MOST_LABELS = 20_000  # In one simulated study.
MOST_DESIGNS = 30

STUDIES = 20
SHARED_TASTES = 3  # Features with that mean weight, in each study.
SPREAD = 0.2  # Of every weight, between people.
INDIVIDUALS = 200
OWN_TASTE = 1.5  # The weight of the one feature that an individual goes by.
ENOUGH = 0.8


@dataclass(frozen=True)
class Design:
    people: int
    labels: int
    power: Estimate  # The share of the true mean weights that are found, after Holm's adjustment.
    margin: float  # Half the width of such a weight's 95% interval, at the median.
    named: Estimate  # The share of people with one strong taste who are told of it.


def check(people: Sequence[int], labels: Sequence[int], effect: float) -> None:
    if not all(isinstance(count, int) for count in [*people, *labels]):
        raise StudioError("The numbers of people and of labels must be whole.")
    if not (min(people) >= FEWEST_FOR_SPREAD and max(people) <= MOST_PEOPLE and min(labels) >= 1):
        raise StudioError(
            f"Plan for {FEWEST_FOR_SPREAD} to {MOST_PEOPLE:,} people, with at least one label each."
        )
    if max(people) * max(labels) > MOST_LABELS or len(people) * len(labels) > MOST_DESIGNS:
        raise StudioError(
            f"Plan for at most {MOST_LABELS:,} labels in all, and {MOST_DESIGNS} designs at a time."
        )
    if not 0 < effect <= 3:
        raise StudioError("The effect is a mean weight, above 0 and at most 3.")


def designs(
    features: Sequence[Feature],
    z: np.ndarray,
    sets: np.ndarray,
    people: Sequence[int],
    labels: Sequence[int],
    effect: float,
    seed: int,
    report: Report,
) -> list[Design]:
    """`sets` has a row for each set of responses that can be shown. Nobody labels one twice."""
    named = np.flatnonzero([feature.named for feature in features])
    if not (len(named) and len(sets)):
        raise StudioError("A plan needs responses to compare, and a feature with a name.")
    start = Hyperprior.of(features)

    def told_share(count: int) -> Estimate:
        rng = np.random.default_rng([seed, count])
        told = 0
        for column in rng.choice(named, INDIVIDUALS):
            weight = rng.choice([-OWN_TASTE, OWN_TASTE])
            weights = weight * (np.arange(len(features)) == column)
            stated = stated_likings(features, z, _labels(z, sets, weights[None], count, rng))
            told += any((one.column, one.more) == (column, weight > 0) for one in stated)
        return win_rate(told, INDIVIDUALS)

    def design(size: int, count: int) -> Design:
        rng = np.random.default_rng([seed, count, size])
        found, margins = [], []
        for _ in range(STUDIES):
            means = np.zeros(len(features))
            shared = rng.permutation(named)[:SHARED_TASTES]
            means[shared] = rng.choice([-effect, effect], len(shared))
            choices = _labels(z, sets, rng.normal(means, SPREAD, (size, len(means))), count, rng)
            population = fit_population(z, choices, start)
            rows = {row.feature: row for row in shared_weights(features, population)}
            for column in shared:
                row = rows[features[column].name]
                found.append(row.mean_p < SIGNIFICANT and row.mean.value * means[column] > 0)
                margins.append(row.mean.high - row.mean.value)
        power = win_rate(int(sum(found)), len(found))
        return Design(size, count, power, float(np.median(margins)), told[count])

    counts = sorted({min(count, len(sets)) for count in labels})
    told = {count: told_share(count) for count in counts}
    wanted = list(product(sorted(set(people)), counts))
    simulated: list[Design] = []
    for size, count in wanted:
        report(Progress("Simulating studies", len(simulated), len(wanted)))
        simulated.append(design(size, count))
    return simulated


def _labels(
    z: np.ndarray, sets: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> Choices:
    """Have each person, a row of `weights`, pick in random sets by softmax of their rewards."""
    person = np.repeat(np.arange(len(weights)), count)
    drawn = np.concatenate([rng.choice(len(sets), count, replace=False) for _ in weights])
    shown = sets[drawn]
    rewards = np.einsum("nkf,nf->nk", z[shown], weights[person]) + rng.gumbel(size=shown.shape)
    chosen = np.where(shown >= 0, rewards, -np.inf).argmax(axis=1)
    return Choices(shown, chosen, person, drawn, np.ones(len(person), bool), np.arange(len(person)))
