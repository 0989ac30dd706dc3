"""Why an answer is a person's: what they want, the picks behind that, and whether it shows."""

from dataclasses import dataclass

import numpy as np

from annotation.learning.person_fit import Fitted
from fast_core.reward import verdict

TAILS = (5, 95)  # The percentiles of the study's responses that mark a feature's two ends.


@dataclass(frozen=True)
class Reason:
    wish: str
    shows: bool  # Whether their answer has it.
    by_hand: bool
    agreed: int  # Their picks that went this way,
    differed: int  # of those between responses that noticeably differed in it.


def is_at_the_top(value: float, study_values: np.ndarray) -> bool:
    """Whether a z is above the study's average, and in the top third of the study's range.

    Being nearer to a wish than the ordinary answer is would not do: five sentences are nearer to
    one than ten are.
    """
    low, high = np.percentile(study_values, TAILS)
    return bool(value > 0 and value >= high - (high - low) / 3)


def reasons(fitted: Fitted, z: np.ndarray) -> list[Reason]:
    """The reasons for an answer with these standardised scores."""
    taste = fitted.taste
    if taste is None:
        return []
    picks = fitted.choices.without_ties()
    pick_gaps = verdict.pick_gaps(fitted.scored.z, picks[-verdict.MOST_PICKS :])
    found = []
    for (column, amount), wish in zip(taste.wanted.items(), taste.wishes, strict=True):
        end = np.sign(amount)
        agreed, differed = verdict.tally(end * pick_gaps[:, column])
        found.append(
            Reason(
                wish=wish,
                shows=is_at_the_top(end * z[column], end * fitted.scored.z[:, column]),
                by_hand=column in taste.by_hand,
                agreed=int(agreed),
                differed=int(differed),
            )
        )
    return found
