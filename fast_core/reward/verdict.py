"""Which named features a person's picks in the study show that they like.

Each feature is a hypothesis: the person picks by it, and sometimes slips. Its rival is that they
guess, or pick by the nameless patterns. A feature is stated if the picks are much likelier under
it (a Bayes factor), after allowing for how many features were tried. Nobody else's labels count,
so nobody is told of a taste for being among people who have it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fast_core.features import Feature
from fast_core.reward.farm import Choices
from fast_core.reward.population import WIDTHS
from fast_core.scoring.scale import correlations

FEWEST_PICKS = 8
MOST_PICKS = 200  # The latest are read. This bounds the work at each click.
MOST_LIKINGS = 3
FIRST_ODDS = 5.0
FURTHER_ODDS = 30.0  # No score is exact, so what one liking leaves unexplained can mimic another.

SLIPS = 0.1  # The share of picks that are taken to be random.
STRENGTHS = np.array([0.6, 1.5, 4.0])  # The weights that a liking may have.
PATTERN_STRENGTHS = np.array([0.0, 1.5])  # Multiples of the patterns' forecast.
PATTERN_VARIANCE = 0.05  # Of a pattern's weight, before any pick.
# How likely a person is to pick by a feature, before any pick, relative to a described one.
CONSPICUOUS_PRIOR = 3.0  # The counts in WIDTHS, which people notice first.
MINOR_PRIOR = 0.1  # The other counts, which are often only a sign of one of those.

NOTICEABLE = 0.3  # Standard deviations between two texts, on one feature.
PLAIN_SHARE = 2 / 3  # Of the picks in which a feature noticeably differed, those that went its way.
SAME_TASTE = 0.4  # The correlation at which two features may stand for one taste,
RIVAL_SHARE = 0.05  # if one has this share of the other's odds.


@dataclass(frozen=True)
class Stated:
    column: int
    more: bool
    agreed: int  # The picks that went this way,
    differed: int  # of those in which the feature noticeably differed.
    along_with: tuple[int, ...]  # The features that the picks cannot tell from it.
    source: Literal["picks", "feedback"] = "picks"


def stated_likings(features: Sequence[Feature], z: np.ndarray, choices: Choices) -> list[Stated]:
    """Take the liking with the best odds, then the best that it does not explain, and so on."""
    picks = choices.without_ties()[-MOST_PICKS:]
    is_named = np.array([feature.named for feature in features])
    if len(picks) < FEWEST_PICKS or not is_named.any():
        return []
    options = picks.flat_options(z)
    # A hypothesis is a named feature and one of its ends.
    columns = np.tile(np.flatnonzero(is_named), 2)
    signs = np.repeat([1, -1], is_named.sum())
    towards = options[:, columns] * signs
    prior = np.array([prior_odds(features[column]) for column in columns])
    prior /= prior.sum()
    agreed, differed = tally(pick_gaps(z, picks)[:, columns] * signs)
    is_open = agreed >= PLAIN_SHARE * np.maximum(differed, 1)
    likeness = correlations(towards)

    # The rewards under each rival, as (option, rival). A stated liking joins them all.
    rivals = np.outer(_pattern_forecast(options[:, ~is_named], picks), PATTERN_STRENGTHS)
    found: list[Stated] = []
    while is_open.any() and len(found) < MOST_LIKINGS:
        rewards = rivals[:, None, None] + towards[:, is_open, None, None] * STRENGTHS[:, None]
        log_ratios = _log_likelihood(rewards, picks) - _log_mean(_log_likelihood(rivals, picks))
        odds = np.zeros(len(columns))
        odds[is_open] = prior[is_open] * np.exp(log_ratios).mean(axis=(1, 2))
        best = int(odds.argmax())
        is_alike = (likeness[best] >= SAME_TASTE) & (odds >= RIVAL_SHARE * odds[best])
        if odds[is_alike].sum() < (FURTHER_ODDS if found else FIRST_ODDS):
            break
        found.append(
            Stated(
                column=int(columns[best]),
                more=bool(signs[best] > 0),
                agreed=int(agreed[best]),
                differed=int(differed[best]),
                along_with=tuple(int(c) for c in columns[is_alike] if c != columns[best]),
            )
        )
        strength = STRENGTHS[log_ratios[is_open[:best].sum()].max(axis=1).argmax()]
        rivals = rivals + strength * towards[:, [best]]
        is_open &= (likeness[best] < SAME_TASTE) & (columns != columns[best])
    return found


def prior_odds(feature: Feature) -> float:
    if feature.measure in WIDTHS:
        return CONSPICUOUS_PRIOR
    return MINOR_PRIOR if feature.measure else 1.0


def _pattern_forecast(patterns: np.ndarray, picks: Choices) -> np.ndarray:
    """Each option's reward by the patterns, from one Newton step on the picks before its own."""
    picked = patterns[picks.starts + picks.chosen]
    curvature = np.add.reduceat(patterns**2, picks.starts) / picks.shown_count[:, None]
    earlier_picked = picked.cumsum(axis=0) - picked
    earlier_curvature = curvature.cumsum(axis=0) - curvature
    weights = earlier_picked / (earlier_curvature + 1 / PATTERN_VARIANCE)
    return (patterns * weights.repeat(picks.shown_count, axis=0)).sum(axis=1)


def _log_likelihood(rewards: np.ndarray, picks: Choices) -> np.ndarray:
    """Of all the picks, under each hypothesis. The first axis of `rewards` is the option."""
    odds = np.exp(np.clip(rewards, -50, 50))
    chances = odds[picks.starts + picks.chosen] / np.add.reduceat(odds, picks.starts)
    return np.log((1 - SLIPS) * chances.T + SLIPS / picks.shown_count).T.sum(axis=0)


def _log_mean(logs: np.ndarray) -> float:
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))


def pick_gaps(z: np.ndarray, picks: Choices) -> np.ndarray:
    """For each pick and feature: the picked response's z less the mean of those passed over."""
    over_all_shown = picks.flat_options(z)[picks.starts + picks.chosen]
    count = picks.shown_count[:, None]
    return over_all_shown * count / (count - 1)


def tally(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column: how many gaps are noticeably positive, and how many are noticeable."""
    return (gaps > NOTICEABLE).sum(axis=0), (np.abs(gaps) > NOTICEABLE).sum(axis=0)
