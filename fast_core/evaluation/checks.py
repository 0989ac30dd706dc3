"""How far one person's profile can be trusted: held-out accuracy, a learning curve, and its evidence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Estimate, Texts, outcomes
from fast_core.reward.farm import TIE, Belief, Choices, fit_paper
from fast_core.reward.population import Population, fit_population

FOLDS, FORECASTS = 5, 20
PRIOR_PEOPLE, PRIOR_LABELS = 50, 32
FEWEST_TO_TELL = 8
CLEAR_ODDS = 4.0  # How many times likelier than guessing the picks must be.
CURVE_SIZES = (0, 2, 4, 8, 16, 32, 64, 128)
OTHERS = "other people's labels only"

Fit = Callable[[Choices, int | None], Belief]  # From these labels, with a prior that has not seen this fold.


@dataclass(frozen=True)
class HeldOut:
    """Each pick is predicted by a profile fitted without anybody's labels on that prompt or group."""

    picks: int
    right: float
    longer_right: float
    random_picks: int  # Those among them on pairs that were not chosen for being hard.
    random_right: float
    log_odds: float  # Against guessing.

    @property
    def clear(self) -> bool:
        return self.picks >= FEWEST_TO_TELL and bool(self.log_odds > np.log(CLEAR_ODDS))

    @property
    def verdict(self) -> str:
        if self.picks < FEWEST_TO_TELL:
            return "Too few choices to tell yet."
        return "A clear taste was found." if self.clear else "No clear taste was found."


def priors_by_fold(texts: Texts, choices: Choices) -> list[Population]:
    """For each fold of groups, a prior that has seen nobody's label on it.

    Other people answer the same questions, so the ordinary prior already knows how a held-out pair tends
    to go. These come from a bounded sample, which keeps a page quick and errs on the modest side.
    """
    sample = [rows[:PRIOR_LABELS] for rows in list(choices.by_person().values())[:PRIOR_PEOPLE]]
    choices = choices[np.concatenate(sample)] if sample else choices
    return [fit_population(texts.z, choices[choices.group % FOLDS != fold], texts.start) for fold in range(FOLDS)]


def _splits(choices: Choices) -> Iterator[tuple[int, Choices, Choices]]:
    fold = choices.group % FOLDS
    for split in np.unique(fold[choices.chosen != TIE]).tolist():
        yield split, choices[fold != split], choices[(fold == split) & (choices.chosen != TIE)]


def held_out(texts: Texts, choices: Choices, fit: Fit) -> HeldOut:
    totals = np.zeros(5)
    for fold, train, test in _splits(choices):
        credit = outcomes(fit(train, fold).chances(texts.z, test), test.chosen)[0]
        longer = outcomes(accuracy.longer(texts, train, test), test.chosen)[0]
        totals += np.sum([np.ones(len(test)), credit, longer, test.unbiased, credit * test.unbiased], axis=1)
    picks, right, longer_right, random_picks, random_right = totals.tolist()
    return HeldOut(int(picks), right, longer_right, int(random_picks), random_right, _odds(texts.z, choices, fit))


def _odds(z: np.ndarray, choices: Choices, fit: Fit) -> float:
    """The log odds of the picks against guessing, each foretold from earlier labels only.

    Unlike cross-validation this is a fair bet: whoever guesses cannot expect to win it, however the
    pairs were chosen.
    """
    bounds = np.unique(np.geomspace(1, len(choices) + 1, FORECASTS).round().astype(int)) - 1
    total = 0.0
    for start, end in pairwise(bounds):
        later = choices[start:end]
        later = later[later.chosen != TIE]
        loss = outcomes(fit(choices[:start], None).chances(z, later), later.chosen)[1] if len(later) else 0
        total += float((np.log((later.shown >= 0).sum(axis=1)) - loss).sum())
    return total


def learning_curve(texts: Texts, choices: Choices, fit: Fit) -> dict[str, dict[int, float]]:
    """Held-out accuracy by method and number of labels, taking labels in the order they were given."""
    splits = list(_splits(choices))
    most = min((len(train) for _, train, _ in splits), default=-1)
    methods: dict[str, Callable[[int, Choices, Choices], np.ndarray]] = {
        accuracy.OURS: lambda fold, train, test: fit(train, fold).chances(texts.z, test),
        OTHERS: lambda fold, train, test: fit(train[:0], fold).chances(texts.z, test),
        accuracy.PAPER: lambda _, train, test: fit_paper(texts.z, train).chances(texts.z, test),
        accuracy.LONGER: lambda _, train, test: accuracy.longer(texts, train, test),
    }

    def share_right(name: str, size: int) -> float:
        credit = [outcomes(methods[name](fold, train[:size], test), test.chosen)[0] for fold, train, test in splits]
        return float(np.concatenate(credit).mean())

    sizes = [size for size in sorted({*CURVE_SIZES, min(most, CURVE_SIZES[-1])}) if 0 <= size <= most]
    return {name: {size: share_right(name, size) for size in sizes} for name in methods}


def leanings(z: np.ndarray, picks: Choices) -> np.ndarray:
    """For each pick and feature: the picked response's z less the mean of those passed over."""
    count = (picks.shown >= 0).sum(axis=1, keepdims=True)
    return picks.options(z)[np.arange(len(picks)), picks.chosen] * count / (count - 1)


def win_rate(wins: float, trials: int) -> Estimate:
    """A share with its 95% Wilson interval, which stays sensible after a handful of trials."""
    share, k = wins / trials, 1.96**2 / trials
    half = np.sqrt(k * share * (1 - share) + k**2 / 4)
    return Estimate(share, float((share + k / 2 - half) / (1 + k)), float((share + k / 2 + half) / (1 + k)))


def taste_map(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """People on the two axes along which their weights differ most, and those axes."""
    centred = weights - weights.mean(axis=0)
    axes = np.zeros((2, weights.shape[1]))
    found = np.linalg.svd(centred, full_matrices=False)[2][:2]
    # Fixing the signs keeps the map from flipping between one vote and the next.
    axes[: len(found)] = found * np.sign(found[np.arange(len(found)), np.abs(found).argmax(axis=1)])[:, None]
    return centred @ axes.T, axes
