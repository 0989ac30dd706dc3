"""A study's people together: shared weights, personal against pooled, win rates.

Fitted weights differ by luck alone, so their scatter is no answer. As in a meta-analysis, each
person gives an estimate with a known error, and the spread is what those errors cannot explain.

The same fit is made twice, once with the names shuffled over the labels. That one's profiles are
the control, as they have nothing personal to learn, and their mean is the pooled model.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from fast_core.data import Progress, Report
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import (
    GAIN,
    NO_GROUP,
    SHARE,
    SPLITS,
    Estimate,
    Texts,
    estimator,
    for_each_person,
    outcomes,
    regrouped,
    splits,
    with_names_shuffled,
)
from fast_core.evaluation.checks import win_rate
from fast_core.features import Feature, shares_by_name
from fast_core.reward.farm import TIE, Z_95, Choices, Gaussian
from fast_core.reward.population import Population, fit_population

SPREADS = np.linspace(0, 3, 301)  # The values that are tried.
FEWEST_FOR_SPREAD = 3
SIGNIFICANT = 0.05  # For an adjusted p-value.

REASONS = 3


@dataclass(frozen=True)
class SharedWeight:
    feature: str
    prefers: str  # The end that the mean prefers.
    mean: Estimate
    spread: Estimate | None  # The standard deviation of people's true weights.
    # Of the tests that each is zero, adjusted by Holm's method for the number of named features.
    mean_p: float
    spread_p: float | None


def shared_weights(features: Sequence[Feature], population: Population) -> list[SharedWeight]:
    """A row for each named feature. Those that are surely furthest from zero come first."""
    rows = [
        _shared_weight(feature, column, population)
        for column, feature in enumerate(features)
        if feature.named and population.people
    ]
    mean_ps = holm([row.mean_p for row in rows])
    spread_ps = holm([row.spread_p or 0.0 for row in rows])
    adjusted = [
        replace(row, mean_p=mean_p, spread_p=spread_p if row.spread else None)
        for row, mean_p, spread_p in zip(rows, mean_ps, spread_ps, strict=True)
    ]
    return sorted(adjusted, key=_sure_size, reverse=True)


def _shared_weight(feature: Feature, column: int, population: Population) -> SharedWeight:
    estimates = population.estimates[:, column]
    noise = population.noise[:, column]
    spread, spread_p = None, None
    if len(estimates) >= FEWEST_FOR_SPREAD:
        spread, spread_p = true_spread(estimates, noise)
    mean = _mean(estimates, noise, spread.value if spread else 0.0, population.design_effect)
    mean_p = 2 * NormalDist().cdf(-Z_95 * abs(mean.value) / (mean.high - mean.value))
    prefers = feature.high if mean.value >= 0 else feature.low
    return SharedWeight(feature.name, prefers, mean, spread, mean_p, spread_p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, which bounds the chance of any false finding among all the tests."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def _sure_size(row: SharedWeight) -> float:
    from_zero = max(row.mean.low, -row.mean.high)
    return max(from_zero, row.spread.low) if row.spread and row.spread.low else from_zero


def _mean(
    estimates: np.ndarray, noise: np.ndarray, spread: float, design_effect: float
) -> Estimate:
    """The precision-weighted mean. People who saw the same responses share their errors."""
    shares = 1 / (noise + spread**2)
    shares /= shares.sum()
    value = float(shares @ estimates)
    margin = Z_95 * float(np.sqrt(shares**2 @ (design_effect * noise + spread**2)))
    return Estimate(value, value - margin, value + margin)


def true_spread(estimates: np.ndarray, noise: np.ndarray) -> tuple[Estimate, float]:
    """The spread by restricted maximum likelihood, with its profile interval, and its p-value.

    `noise` is the variance of each estimate's error.
    """
    precisions = 1 / (noise + SPREADS[:, None] ** 2)
    total = precisions.sum(axis=1)
    means = precisions @ estimates / total
    squares = (precisions * (estimates - means[:, None]) ** 2).sum(axis=1)
    deviance = squares - np.log(precisions).sum(axis=1) + np.log(total)
    likely = SPREADS[deviance <= deviance.min() + Z_95**2]
    spread = Estimate(float(SPREADS[deviance.argmin()]), float(likely[0]), float(likely[-1]))
    # The likelihood ratio test is one-sided, as no spread is below zero.
    return spread, NormalDist().cdf(-np.sqrt(deviance[0] - deviance.min()))


@dataclass(frozen=True)
class Forecasts:
    """Each shown response's probability, by a fit that saw nobody's label on its group."""

    picks: Choices
    fold: np.ndarray
    personal: np.ndarray
    pooled: np.ndarray
    shuffled: np.ndarray


@dataclass(frozen=True)
class Gain:
    """Figures are means over people. The last two are personal less pooled, pick by pick."""

    personal: Estimate
    pooled: Estimate
    accuracy: Estimate
    log_loss: Estimate


@dataclass(frozen=True)
class PersonalAgainstPooled:
    verdict: str
    tested: int  # Picks on pairs that were not chosen for being hard.
    named: Gain
    shuffled: Gain


def forecast(texts: Texts, choices: Choices, seed: int, report: Report) -> Forecasts:
    choices = regrouped(choices, seed)
    fold = np.zeros(len(choices), dtype=int)
    is_pick = (choices.chosen != TIE) & (choices.group != NO_GROUP)
    misnamed = with_names_shuffled(choices, seed)
    personal, pooled, shuffled = np.zeros((3, *choices.shown.shape))
    for split, (train, in_fold) in enumerate(splits(choices, seed)):
        report(Progress("Predicting held-out picks", split, SPLITS))
        test = in_fold & is_pick
        if not test.any():
            continue
        fold[test] = split
        personal[test], _ = _predict(texts, choices[train], choices[test])
        shuffled[test], everybody = _predict(texts, misnamed[train], misnamed[test])
        pooled[test] = everybody.probabilities(texts.z, choices[test])
    return Forecasts(
        picks=choices[is_pick],
        fold=fold[is_pick],
        personal=personal[is_pick],
        pooled=pooled[is_pick],
        shuffled=shuffled[is_pick],
    )


def _predict(texts: Texts, train: Choices, test: Choices) -> tuple[np.ndarray, Gaussian]:
    """The test labels' probabilities by each person's profile, and the mean profile."""
    population = fit_population(texts.z, train, texts.start)
    posteriors = population.fit_each(texts.z, train)
    newcomer = population.prior()
    probabilities = for_each_person(
        test, lambda person, labels: posteriors.get(person, newcomer).probabilities(texts.z, labels)
    )
    return probabilities, accuracy.pooled(posteriors, train)


def compare_with_pooled(
    texts: Texts, choices: Choices, seed: int, report: Report
) -> PersonalAgainstPooled | None:
    """None unless two people have picks to test, in two groups or more."""
    choices = regrouped(choices, seed)
    testable = choices[(choices.chosen != TIE) & choices.unbiased & (choices.group != NO_GROUP)]
    if min(len(set(testable.person)), len(set(testable.group))) < 2:
        return None
    forecasts = forecast(texts, choices, seed, report)
    fair = forecasts.picks.unbiased
    estimate = estimator(testable, seed)
    pooled_credit, pooled_loss = outcomes(forecasts.pooled[fair], testable.chosen)

    def gain(probabilities: np.ndarray) -> Gain:
        credit, loss = outcomes(probabilities[fair], testable.chosen)
        return Gain(
            personal=estimate(credit, SHARE),
            pooled=estimate(pooled_credit, SHARE),
            accuracy=estimate(credit - pooled_credit, GAIN),
            log_loss=estimate(loss - pooled_loss),
        )

    named = gain(forecasts.personal)
    control = gain(forecasts.shuffled)
    if named.accuracy.low > max(control.accuracy.value, 0):
        verdict = "Personal profiles predict better than one for everybody."
    elif named.accuracy.high < 0:
        verdict = "Personal profiles predict worse than one for everybody."
    else:
        verdict = "Personal profiles do not clearly beat one for everybody."
    return PersonalAgainstPooled(verdict, len(testable), named, control)


@dataclass(frozen=True)
class PersonsRate:
    labels: int
    win_rate: Estimate


@dataclass(frozen=True)
class Reason:
    feature: str
    gap: float | None  # How much more of it than its rivals, in standard deviations.
    log_odds: float  # What that earns, by the weights of the people who chose.


@dataclass(frozen=True)
class ModelRate:
    model: str
    labels: int
    win_rate: Estimate  # The mean over people.
    by_person: dict[str, PersonsRate]
    reasons: tuple[Reason, ...]


def win_rates(
    features: Sequence[Feature],
    z: np.ndarray,
    choices: Choices,
    models: Sequence[Sequence[str | None]],
    weights: Mapping[int, np.ndarray],
    names: Mapping[int, str],
    seed: int,
) -> list[ModelRate]:
    """Best first. `models` names each label's responses, and the mappings are by person.

    A response beats each rival if it is picked, loses to the one that is, and draws in a tie. Only
    other named models count as its rivals.
    """
    duels = defaultdict(list)  # By model: the label, its place and its rival's, and the outcome.
    for row, (shown, chosen) in enumerate(zip(models, choices.chosen.tolist(), strict=True)):
        for place, model in enumerate(shown):
            for other, rival in enumerate(shown):
                if model and rival and rival != model and chosen in (place, other, TIE):
                    outcome = 0.5 if chosen == TIE else float(chosen == place)
                    duels[model].append((row, place, other, outcome))

    rates = []
    for model, theirs in duels.items():
        rows, places, others, won = map(np.array, zip(*theirs, strict=True))
        labels = choices[rows]
        gaps = z[choices.shown[rows, places]] - z[choices.shown[rows, others]]
        by_person = {}
        mean_gaps = []
        earned = []
        for person, own in labels.by_person().items():
            count = len(set(rows[own]))
            by_person[names[person]] = PersonsRate(count, win_rate(won[own].mean() * count, count))
            mean_gaps.append(gaps[own].mean(axis=0))
            earned.append(mean_gaps[-1] * weights[person])
        rates.append(
            ModelRate(
                model=model,
                labels=len(set(rows)),
                win_rate=estimator(labels, seed)(won, SHARE),
                by_person=by_person,
                reasons=_reasons(features, np.mean(mean_gaps, axis=0), np.mean(earned, axis=0)),
            )
        )
    return sorted(rates, key=lambda rate: (-rate.win_rate.value, rate.model))


def _reasons(
    features: Sequence[Feature], gaps: np.ndarray, earned: np.ndarray
) -> tuple[Reason, ...]:
    gap_of = {feature.name: gap for feature, gap in zip(features, gaps.tolist(), strict=True)}
    shares = shares_by_name(features, earned.tolist())
    largest = sorted(shares, key=lambda name: -abs(shares[name]))[:REASONS]
    return tuple(Reason(name, gap_of.get(name), shares[name]) for name in largest)
