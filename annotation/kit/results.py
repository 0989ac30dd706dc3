"""Work out a kit's numbers from its data alone, as `evaluate` and `population` do for a study."""

from dataclasses import dataclass

import numpy as np

from annotation.kit.data import KitData
from fast_core.data import Progress, Report
from fast_core.evaluation import accuracy, checks, groups
from fast_core.evaluation.accuracy import Estimate, Result, Texts
from fast_core.evaluation.population import (
    FEWEST_FOR_SPREAD,
    ModelRate,
    PersonalAgainstPooled,
    SharedWeight,
    compare_with_pooled,
    shared_weights,
    win_rates,
)
from fast_core.reward.farm import Choices
from fast_core.reward.population import Hyperprior, Population, fit_population


@dataclass(frozen=True)
class Group:
    rows: np.ndarray  # Of `Results.places`.
    likes: list[str]
    stability: float


@dataclass(frozen=True)
class Results:
    """A part is empty, or None, if the study is too small for it."""

    alpha: Estimate | None
    weights: list[SharedWeight]
    curve: tuple[Result, ...]
    tested: Choices
    personal: PersonalAgainstPooled | None
    places: np.ndarray  # On the taste map, of the people who have enough labels.
    groups: list[Group]
    models: list[ModelRate]


def work_out(data: KitData, embeddings: np.ndarray, report: Report) -> Results:
    seed, choices = data.facts.seed, data.choices
    texts = data.first_round_texts(embeddings)
    population = fit_population(data.z, choices, Hyperprior.of(data.features), report)
    has_a_spread = len(data.participants) >= FEWEST_FOR_SPREAD
    curve, tested = _curve(texts, choices, seed, report)
    personal = compare_with_pooled(texts, choices, seed, report)
    report(Progress("Looking for groups"))
    places, found = _groups(data, population)
    return Results(
        alpha=checks.agreement(choices, seed),
        weights=shared_weights(data.features, population) if has_a_spread else [],
        curve=curve,
        tested=tested,
        personal=personal,
        places=places,
        groups=found,
        models=_models(data, population),
    )


def _curve(
    texts: Texts, choices: Choices, seed: int, report: Report
) -> tuple[tuple[Result, ...], Choices]:
    sizes = accuracy.sizes_up_to(accuracy.most_labels(choices, seed))
    try:
        return accuracy.evaluate(texts, choices, sizes=sizes, seed=seed, report=report)
    except accuracy.TooFewLabels:
        return (), choices[:0]


def _groups(data: KitData, population: Population) -> tuple[np.ndarray, list[Group]]:
    _, weights = groups.comparable_weights(population, data.z, data.choices)
    if len(weights) < 2 * groups.SMALLEST_GROUP:
        return np.zeros((0, 2)), []
    found = [
        Group(
            rows=cluster.rows,
            likes=groups.likes(data.features, weights, cluster.rows, data.covariance),
            stability=cluster.stability,
        )
        for cluster in groups.clusters(weights, data.covariance, data.facts.seed)
    ]
    return groups.taste_map(weights)[0], found


def _models(data: KitData, population: Population) -> list[ModelRate]:
    models = [label.models for label in data.labels]
    if not any(models):
        return []
    posteriors = population.fit_each(data.z, data.choices)
    return win_rates(
        data.features,
        data.z,
        data.choices[np.array([*map(bool, models)])],
        models=[*filter(None, models)],
        weights={person: posterior.weights for person, posterior in posteriors.items()},
        names=dict(enumerate(data.participants)),
        seed=data.facts.seed,
    )
