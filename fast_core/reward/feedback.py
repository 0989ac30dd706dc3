"""What a person's feedback on their own conversations says of their taste.

An edit or a retry compares answers with each other. A thumb or a rating compares one answer with
all that the person has rated in that way, so somebody who likes everything says nothing.

A taste is stated by a permutation test on the largest statistic over the features (Westfall and
Young). The Bayes factors of `verdict` suit picks, which are noisy. An edit is deliberate, and this
test needs fewer of those, as it rewards a change for being steady and not only for its direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.features import Feature
from fast_core.reward.farm import Choices
from fast_core.reward.verdict import (
    FEWEST_PICKS,
    MOST_LIKINGS,
    NOTICEABLE,
    SAME_TASTE,
    Stated,
    prior_odds,
    tally,
)
from fast_core.scoring.scale import Z_LIMIT, filled

PERMUTATIONS = 1_000
# The chance that somebody with no taste is told of one, and that a further one is stated in error.
FIRST_LEVEL = 0.03
FURTHER_LEVEL = 0.005
LARGEST_GAP = 2.0  # In the test, so that a very large change counts as no more than a large one.


@dataclass(frozen=True)
class Contrasts:
    """Feedback as a regression, a row each: the person's `liking` against some `differences`."""

    differences: np.ndarray  # Of the preferred answer from the rest, or of a rated from the usual.
    liking: np.ndarray  # 1 for a comparison, 0 for a tie, and a rating's standard score.
    scale: np.ndarray  # The kind of a rating, within which ratings are compared. "" for the rest.

    @classmethod
    def of(
        cls, kinds: Sequence[str], ratings: Sequence[Sequence[float]], values: np.ndarray
    ) -> "Contrasts":
        """`values` has a row for each answer, in order. A missing value makes no difference."""
        scale = np.array(
            [kind if len(one) == 1 else "" for kind, one in zip(kinds, ratings, strict=True)], str
        )
        differences = np.zeros((len(kinds), values.shape[1]))
        liking = np.zeros(len(kinds))
        start = 0
        for row, rated in enumerate(map(np.array, ratings)):
            own = values[start : start + len(rated)]
            start += len(rated)
            is_best = rated == rated.max()
            if len(rated) == 1:
                differences[row], liking[row] = own[0], rated[0]
            elif not is_best.all():
                differences[row] = np.nan_to_num(own[is_best].mean(0) - own[~is_best].mean(0))
                liking[row] = 1
        for rows in _rated_alike(scale):
            rated_values = filled(differences[rows])
            differences[rows] = rated_values - rated_values.mean(axis=0)
            spread = liking[rows].std() if np.ptp(liking[rows]) else np.inf
            liking[rows] = (liking[rows] - liking[rows].mean()) / spread
        return cls(differences, liking, scale)

    @property
    def gaps(self) -> np.ndarray:
        """How much more of each column the liked side has. The differences must be in z."""
        gaps = self.differences * np.sign(self.liking)[:, None]
        return np.clip(gaps, -2 * Z_LIMIT, 2 * Z_LIMIT)

    @property
    def informative(self) -> int:
        return int(np.count_nonzero(self.liking))

    def as_choices(self, first_row: int = 0) -> tuple[np.ndarray, Choices]:
        """The same as picks between two rows of z, for a matrix in which those start there."""
        gaps = self.gaps[self.liking != 0]
        count = len(gaps)
        choices = Choices(
            shown=first_row + np.arange(2 * count).reshape(2, count).T,
            chosen=np.zeros(count, int),
            person=np.zeros(count, int),
            group=np.arange(count),
            unbiased=np.ones(count, bool),
            label=np.zeros(count, int),
        )
        return np.vstack([gaps / 2, -gaps / 2]), choices

    def shuffled(self) -> np.ndarray:
        """A row for each way in which somebody with no taste might have given this feedback."""
        rng = np.random.default_rng(0)
        likings = self.liking * rng.choice([-1, 1], (PERMUTATIONS, len(self.liking)))
        for rows in _rated_alike(self.scale):
            likings[:, rows] = rng.permuted(np.tile(self.liking[rows], (PERMUTATIONS, 1)), axis=1)
        return likings


def _rated_alike(scale: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(scale == kind) for kind in np.unique(scale) if kind]


def stated_likings(
    features: Sequence[Feature], usable: np.ndarray, contrasts: Contrasts
) -> list[Stated]:
    """Take the liking that stands out from chance, then one that it does not explain, and so on."""
    if contrasts.informative < FEWEST_PICKS:
        return []
    left = np.clip(contrasts.differences, -LARGEST_GAP, LARGEST_GAP)
    left = left * (np.abs(left) > NOTICEABLE) * usable
    for rows in _rated_alike(contrasts.scale):
        left[rows] -= left[rows].mean(axis=0)
    log_prior = np.log([prior_odds(feature) for feature in features])
    shuffled, gaps = contrasts.shuffled(), contrasts.gaps

    found: list[Stated] = []
    while len(found) < MOST_LIKINGS:
        unit = left / np.maximum(np.linalg.norm(left, axis=0), NOTICEABLE)
        statistics = contrasts.liking @ unit
        by_chance = np.abs(shuffled @ unit).max(axis=1)
        p_values = (by_chance[:, None] >= np.abs(statistics) - 1e-9).mean(axis=0)
        is_clear = p_values <= (FURTHER_LEVEL if found else FIRST_LEVEL)
        if not is_clear.any():
            break
        best = int(np.where(is_clear, statistics**2 / 2 + log_prior, -np.inf).argmax())
        is_alike = is_clear & (np.abs(unit[:, best] @ unit) >= SAME_TASTE)
        agreed, differed = tally(np.sign(statistics[best]) * gaps[:, best])
        found.append(
            Stated(
                column=best,
                more=bool(statistics[best] > 0),
                agreed=int(agreed),
                differed=int(differed),
                along_with=tuple(int(c) for c in np.flatnonzero(is_alike) if c != best),
                source="feedback",
            )
        )
        left = unexplained(left, left[:, [best]])
    return found


def unexplained(differences: np.ndarray, by: np.ndarray) -> np.ndarray:
    """What is left of each column, once it is regressed on some others."""
    return differences - by @ np.linalg.lstsq(by, differences)[0]


def p_value_of_any_taste(contrasts: Contrasts) -> float:
    """How often chance would part the liked from the rest so far, along any direction at all."""
    similarities = contrasts.differences @ contrasts.differences.T
    likings = np.vstack([contrasts.liking, contrasts.shuffled()])
    distances = (likings @ similarities * likings).sum(axis=1)
    return float(np.mean(distances >= distances[0] - 1e-9))
