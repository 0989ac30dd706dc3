"""A profile at a glance: a few features, and how far and how surely a person leans on each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annotation.learning.analysis import Scored
from fast_core.reward import leanings
from fast_core.reward.farm import Belief
from fast_core.reward.verdict import Stated

SHOWN = 4
FULL_LEANING = 1.5  # One this large fills three quarters of its side of the bar.


@dataclass(frozen=True)
class Leaning:
    """Positions run from -1, the feature's low end, to 1."""

    feature: str
    prefers: str
    position: float
    low: float  # The range that the labels leave open.
    high: float
    clear: bool  # Whether the verdict states it.


def at_a_glance(scored: Scored, belief: Belief, likings: Sequence[Stated]) -> list[Leaning]:
    """What the verdict states, made up with the study's first features, in the study's order.

    So the rows mostly keep their places from one click to the next. They know nothing of any pair.
    """
    features = scored.features
    means, errors = leanings.estimate(belief, scored.covariance)
    stated = {one.column: one for one in likings}
    for column, one in stated.items():  # Other people's labels may pull the fit the other way.
        means[column] = abs(means[column]) if one.more else -abs(means[column])
    margins = leanings.CLEAR * errors
    by_claim = dict.fromkeys([*stated, *np.flatnonzero(scored.steerable).tolist()])
    low, middle, high = np.tanh(np.array([means - margins, means, means + margins]) / FULL_LEANING)
    return [
        Leaning(
            feature=features[column].name,
            prefers=features[column].high if means[column] > 0 else features[column].low,
            position=float(middle[column]),
            low=float(low[column]),
            high=float(high[column]),
            clear=column in stated,
        )
        for column in sorted(list(by_claim)[:SHOWN])
    ]
