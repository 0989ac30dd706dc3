"""Is a profile for each person better than one for everybody?

The same fit is made twice, once with the names shuffled over the labels. That one's profiles are
the control, as they have nothing personal to learn, and their mean is the pooled model.
"""

from dataclasses import dataclass

import numpy as np

from fast_core.data import Progress, Report
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import (
    Estimate,
    Texts,
    estimator,
    for_each_person,
    outcomes,
    with_names_shuffled,
)
from fast_core.evaluation.folds import NO_GROUP, SPLITS, regrouped, splits
from fast_core.reward.farm import TIE, Belief, Choices
from fast_core.reward.population import fit_population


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


def _predict(texts: Texts, train: Choices, test: Choices) -> tuple[np.ndarray, Belief]:
    """The test labels' probabilities by each person's profile, and the mean profile."""
    population = fit_population(texts.z, train, texts.start)
    beliefs = population.fit_each(texts.z, train)
    newcomer = population.prior()
    probabilities = for_each_person(
        test, lambda person, labels: beliefs.get(person, newcomer).probabilities(texts.z, labels)
    )
    return probabilities, accuracy.pooled(beliefs, train)


def compare(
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
            personal=estimate(credit),
            pooled=estimate(pooled_credit),
            accuracy=estimate(credit - pooled_credit),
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
