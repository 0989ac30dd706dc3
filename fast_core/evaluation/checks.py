"""How far to trust one person's profile: held-out accuracy, a learning curve, and its evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Estimate, Texts, outcomes
from fast_core.reward.farm import Belief, Choices, fit_paper
from fast_core.reward.population import Population, fit_population

FOLDS = 5
# A fold's prior reads the first labels of the first people.
PRIOR_PEOPLE = 50
PRIOR_LABELS = 32

FEWEST_TO_TELL = 8
CLEAR_ODDS = 4.0  # How many times likelier than guessing the picks must be.
FORECASTS = 20  # A bound on the fits that it takes to work out those odds.

CURVE_SIZES = (0, 2, 4, 8, 16, 32, 64, 128)
OTHERS = "other people's labels only"

# Fits a person to these labels, under a prior that has not seen this fold, if one is given.
Fit = Callable[[Choices, int | None], Belief]


@dataclass(frozen=True)
class HeldOut:
    """How well picks are predicted by profiles fitted without anybody's labels on their group."""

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
        if self.clear:
            return "A clear taste was found."
        return "No clear taste was found."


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
    """Cross-validate one person's profile, beside "the longer one wins"."""
    right = 0.0
    longer_right = 0.0
    random_right = 0.0
    for split in _splits(choices):
        test = split.test
        credit, _ = outcomes(fit(split.train, split.fold).probabilities(texts.z, test), test.chosen)
        longer_credit, _ = outcomes(accuracy.longer(texts, split.train, test), test.chosen)
        right += float(credit.sum())
        longer_right += float(longer_credit.sum())
        random_right += float((credit * test.unbiased).sum())
    picks = choices.without_ties()
    return HeldOut(
        picks=len(picks),
        right=right,
        longer_right=longer_right,
        random_picks=int(picks.unbiased.sum()),
        random_right=random_right,
        log_odds=_prequential_log_odds(texts.z, choices, fit),
    )


def _prequential_log_odds(z: np.ndarray, choices: Choices, fit: Fit) -> float:
    """The log odds of the picks against guessing, each predicted from earlier labels only.

    Unlike cross-validation this is a fair bet: whoever guesses cannot expect to win it, however the
    pairs were chosen.
    """
    # The profile is fitted again after ever longer stretches, as each new label changes it less.
    bounds = np.unique(np.geomspace(1, len(choices) + 1, FORECASTS).round().astype(int)) - 1
    log_odds = 0.0
    for start, end in pairwise(bounds):
        picks = choices[start:end].without_ties()
        if not len(picks):
            continue
        belief = fit(choices[:start], None)
        _, log_loss = outcomes(belief.probabilities(z, picks), picks.chosen)
        guessing_loss = np.log(picks.shown_count)
        log_odds += float((guessing_loss - log_loss).sum())
    return log_odds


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


def pick_gaps(z: np.ndarray, picks: Choices) -> np.ndarray:
    """For each pick and feature: the picked response's z less the mean of those passed over."""
    over_all_shown = picks.options(z)[np.arange(len(picks)), picks.chosen]
    count = picks.shown_count[:, None]
    return over_all_shown * count / (count - 1)


def win_rate(wins: float, trials: int) -> Estimate:
    """A share with its 95% Wilson interval, which stays sensible after a handful of trials."""
    share = wins / trials
    k = 1.96**2 / trials
    centre = share + k / 2
    half_width = np.sqrt(k * share * (1 - share) + k**2 / 4)
    return Estimate(
        value=share,
        low=float((centre - half_width) / (1 + k)),
        high=float((centre + half_width) / (1 + k)),
    )
