"""How far to trust one person's labels and profile: agreement, forecasts and a learning curve."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import exp, lgamma, log

import numpy as np

from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import RESAMPLES, Estimate, Texts, outcomes
from fast_core.reward.farm import TIE, Z_95, Choices, Gaussian, fit_paper
from fast_core.reward.population import Population, fit_population
from fast_core.reward.verdict import FEWEST_PICKS
from fast_core.scoring.scale import rows_by_question

FEWEST_UNITS = 10  # For an interval of α.

FOLDS = 5
# A fold's prior reads the first labels of the first people.
PRIOR_PEOPLE = 50
PRIOR_LABELS = 32

FORECASTS = 20  # A bound on the stretches of labels, after each of which the profile is refitted.
# Forecasts show a taste if they close this much of the gap from guessing to always being right,
CLEAR_SHARE = 0.2
CLEAR_ODDS = 20.0  # and made the picks so many times likelier than guessing does.

CURVE_SIZES = (0, 2, 4, 8, 16, 32, 64, 128)
OTHERS = "other people's labels only"

# Fits a person to these labels, under a prior that has not seen this fold.
Fit = Callable[[Choices, int], Gaussian]


def krippendorff_alpha(
    units: np.ndarray, values: np.ndarray, counts: np.ndarray, sizes: np.ndarray
) -> float | None:
    """Krippendorff's nominal α = 1 - observed disagreement / expected disagreement.

    `counts[i]` people gave `values[i]` to `units[i]`, a set of `sizes[i]` responses. The value 0 is
    a tie, and any other numbers a response. Which comes first means nothing, so by chance a pick
    is as likely to fall on any of them. The result is None when no unit has two labels, or when
    all are ties.
    """
    _, first_rows, unit = np.unique(units, return_index=True, return_inverse=True)
    labels = np.bincount(unit, counts)
    compared = labels > 1
    if not compared.any():
        return None
    # Ordered pairs of labels that disagree, within each unit.
    unlike = labels**2 - np.bincount(unit, counts**2)
    total = labels[compared].sum()
    observed = (unlike[compared] / (labels[compared] - 1)).sum() / total

    ties = np.bincount(unit, counts * (values == 0))[compared]
    size = sizes[first_rows][compared]
    picks_a_place = np.bincount(size, (labels[compared] - ties) / size)  # By size.
    picks_by_place = np.cumsum(picks_a_place[::-1])[:-1]
    # Two labels are drawn without replacement, which is the correction for a small sample.
    expected = (total**2 - ties.sum() ** 2 - (picks_by_place**2).sum()) / (total * (total - 1))
    return float(1 - observed / expected) if expected else None


def agreement(choices: Choices, seed: int) -> Estimate | None:
    """α of these labels, with an interval from resampling the sets that several people labelled."""
    _, unit = np.unique(np.sort(choices.shown), axis=0, return_inverse=True)
    picked = choices.shown[np.arange(len(choices)), choices.chosen]
    outcome = np.where(choices.chosen == TIE, 0, picked + 1)
    votes = np.column_stack([unit, outcome, choices.shown_count])[np.bincount(unit)[unit] > 1]
    votes, counts = np.unique(votes, axis=0, return_counts=True)
    rows_by_unit = rows_by_question(votes[:, 0])

    def alpha(units: Sequence[int]) -> float | None:
        rows = [rows_by_unit[one] for one in units]
        numbers = np.arange(len(rows)).repeat([*map(len, rows)])
        drawn = np.concatenate(rows)
        return krippendorff_alpha(numbers, votes[drawn, 1], counts[drawn], votes[drawn, 2])

    count = len(rows_by_unit)
    if count < FEWEST_UNITS or (value := alpha(range(count))) is None:
        return None
    draws = np.random.default_rng(seed).integers(count, size=(RESAMPLES, count)).tolist()
    resampled = [one for one in map(alpha, draws) if one is not None]
    return Estimate(value, *np.percentile(resampled, [2.5, 97.5]).tolist())


def binomial_p_value(left: int, total: int) -> float:
    """The p-value of a two-sided binomial test of `left` picks in `total`, against a fair coin."""
    fewer = min(left, total - left)
    tail = sum(exp(_log_choose(total, k) - total * log(2)) for k in range(fewer + 1))
    return min(1.0, 2 * tail)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


@dataclass(frozen=True)
class HeldOut:
    """How well each pick was forecast from earlier labels."""

    picks: int
    right: float
    longer_right: float
    random_picks: int  # Those among them on pairs that were not chosen for being hard.
    random_right: float
    log_odds: float  # Against guessing.
    guessing_right: float  # What guessing would get on average,
    guessing_error: float  # and its standard error.

    @property
    def enough(self) -> bool:
        return self.picks >= FEWEST_PICKS

    @property
    def beats_guessing(self) -> bool:
        lead = self.right - self.guessing_right
        is_large = lead > CLEAR_SHARE * (self.picks - self.guessing_right)
        return self.enough and is_large and self.log_odds > math.log(CLEAR_ODDS)


@dataclass(frozen=True)
class _Split:
    fold: int
    train: Choices
    test: Choices


def _splits(choices: Choices) -> list[_Split]:
    """A split for each fold that holds a pick. Ties are trained on, but not tested."""
    picks = choices.without_ties()
    splits = []
    for fold in np.unique(picks.group % FOLDS).tolist():
        train = choices[choices.group % FOLDS != fold]
        test = picks[picks.group % FOLDS == fold]
        splits.append(_Split(fold, train, test))
    return splits


def priors_by_fold(texts: Texts, choices: Choices) -> list[Population]:
    """For each fold of groups, learn a prior that has seen nobody's label on it.

    Other people answer the same questions, so the ordinary prior already knows how a held-out pair
    tends to go. These come from a bounded sample, which keeps a page quick and errs on the modest
    side.
    """
    if len(choices):
        first_people = list(choices.by_person().values())[:PRIOR_PEOPLE]
        choices = choices[np.concatenate([rows[:PRIOR_LABELS] for rows in first_people])]
    priors = []
    for fold in range(FOLDS):
        other_folds = choices[choices.group % FOLDS != fold]
        priors.append(fit_population(texts.z, other_folds, texts.start))
    return priors


def held_out(texts: Texts, choices: Choices, fit: Fit) -> HeldOut:
    """Forecast one person's picks in the order that they gave them, beside "the longer one wins".

    Unlike cross-validation this is a fair bet: whoever guesses cannot expect to win it, however the
    pairs were chosen.
    """
    right = 0.0
    longer_right = 0.0
    random_right = 0.0
    log_odds = 0.0
    for split in _forecasts(choices):
        test = split.test
        forecast = fit(split.train, split.fold).probabilities(texts.z, test)
        credit, log_loss = outcomes(forecast, test.chosen)
        longer_credit, _ = outcomes(accuracy.longer(texts, split.train, test), test.chosen)
        right += float(credit.sum())
        longer_right += float(longer_credit.sum())
        random_right += float((credit * test.unbiased).sum())
        log_odds += float((np.log(test.shown_count) - log_loss).sum())
    picks = choices.without_ties()
    guessing = 1 / picks.shown_count
    return HeldOut(
        picks=len(picks),
        right=right,
        longer_right=longer_right,
        random_picks=int(picks.unbiased.sum()),
        random_right=random_right,
        log_odds=log_odds,
        guessing_right=float(guessing.sum()),
        guessing_error=float(np.sqrt(guessing @ (1 - guessing))),
    )


def _forecasts(choices: Choices) -> Iterator[_Split]:
    """Each pick in one split, which trains on earlier labels from other groups."""
    # The stretches get ever longer, as each new label changes the profile less.
    bounds = np.unique(np.geomspace(1, len(choices) + 1, FORECASTS).round().astype(int)) - 1
    for start, end in pairwise(bounds):
        earlier = choices[:start]
        for split in _splits(choices[start:end]):
            yield _Split(split.fold, earlier[~np.isin(earlier.group, split.test.group)], split.test)


def learning_curve(texts: Texts, choices: Choices, fit: Fit) -> dict[str, dict[int, float]]:
    """Held-out accuracy by method and number of labels, taken in the order they were given."""
    splits = _splits(choices)
    methods = (accuracy.OURS, OTHERS, accuracy.PAPER, accuracy.LONGER)
    curves: dict[str, dict[int, float]] = {method: {} for method in methods}
    for size in _curve_sizes(splits):
        credits: dict[str, list[np.ndarray]] = {method: [] for method in methods}
        for split in splits:
            train = split.train[:size]
            test = split.test
            predictions = {
                accuracy.OURS: fit(train, split.fold).probabilities(texts.z, test),
                OTHERS: fit(train[:0], split.fold).probabilities(texts.z, test),
                accuracy.PAPER: fit_paper(texts.z, train).probabilities(texts.z, test),
                accuracy.LONGER: accuracy.longer(texts, train, test),
            }
            for method, probabilities in predictions.items():
                credit, _ = outcomes(probabilities, test.chosen)
                credits[method].append(credit)
        for method in methods:
            curves[method][size] = float(np.concatenate(credits[method]).mean())
    return curves


def _curve_sizes(splits: list[_Split]) -> list[int]:
    """The CURVE_SIZES that every split can train on, ending at the most that they all can."""
    if not splits:
        return []
    fewest_labels = min(len(split.train) for split in splits)
    largest = min(fewest_labels, CURVE_SIZES[-1])
    sizes = [size for size in CURVE_SIZES if size < largest]
    sizes.append(largest)
    return sizes


def win_rate(wins: float, trials: int) -> Estimate:
    """A share with its 95% Wilson interval, which stays sensible after a handful of trials."""
    share = wins / trials
    k = Z_95**2 / trials
    centre = share + k / 2
    half_width = np.sqrt(k * share * (1 - share) + k**2 / 4)
    return Estimate(
        value=share,
        low=float((centre - half_width) / (1 + k)),
        high=float((centre + half_width) / (1 + k)),
    )
