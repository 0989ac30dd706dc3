"""From a person's verdict and sliders to what they want of an answer, and examples of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.data import Prompt, Response, ask, prompt_text
from fast_core.features import Feature
from fast_core.reward import effects
from fast_core.reward.effects import SLIGHT_WEIGHT
from fast_core.reward.verdict import Stated
from fast_core.scoring import measured
from fast_core.scoring.scale import Scale
from fast_core.tuning.planning import ScoredResponses
from fast_core.tuning.style_model import STUDY_SHARE

CLEAR_PREFERENCE = (
    1.0  # Standard deviations. A stated liking asks for this much more of its feature,
)
FURTHEST = 2.0  # and a slider for this much at most.
# What is first noticed in an answer, and so must never follow another feature unasked. For these
# the target starts from what a chat model does unprompted, and goes so many times as far.
# An answer is a list or it is not, so half a preference gets a list half the time.
CONSPICUOUS = {"length": 1.0, "lists": 1.7}
UNPROMPTED_WORDS = 120  # Just over the small model's mean. With fewer, brevity costs facts.
UNPROMPTED_ANSWER = Response(ask("?"), "words " * UNPROMPTED_WORDS)

EXAMPLES = 2
LONGEST_EXAMPLE = 1_500  # Characters, with its prompt.


@dataclass(frozen=True)
class Taste:
    features: Sequence[Feature]
    # By column, how many standard deviations more. The strongest is first, then the surest.
    wanted: dict[int, float]
    target: np.ndarray  # A z for every feature. Those that go with the wanted ones follow them.
    by_hand: frozenset[int] = frozenset()  # The wanted columns that a slider set.

    @property
    def preferences(self) -> list[str]:
        """The wanted ends in words, each completing "Make your answer ..."."""
        return [
            self.features[column].high if amount > 0 else self.features[column].low
            for column, amount in self.wanted.items()
        ]

    def preferences_set(self, by_hand: bool) -> list[str]:
        """Those that a slider set, or those that the picks show."""
        pairs = zip(self.wanted, self.preferences, strict=True)
        return [preference for column, preference in pairs if (column in self.by_hand) == by_hand]

    @property
    def with_origins(self) -> str:
        """The preferences, each with where it came from."""
        shown = [
            f"{preference} (shown by their picks)"
            for preference in self.preferences_set(by_hand=False)
        ]
        return "; ".join(
            shown
            + [f"{preference} (set by hand)" for preference in self.preferences_set(by_hand=True)]
        )

    @property
    def has_content(self) -> bool:
        return any(self.features[column].is_content for column in self.wanted)


def taste_of(
    features: Sequence[Feature],
    likings: Sequence[Stated],
    scale: Scale,
    covariance: np.ndarray,
    by_hand: Mapping[int, float],
) -> Taste | None:
    """Find what a person clearly wants, or None if nothing is clear.

    `by_hand` has the weights that they set themselves, by column. Those need no evidence.
    """
    targets = {one.column: CLEAR_PREFERENCE if one.more else -CLEAR_PREFERENCE for one in likings}
    for column, weight in by_hand.items():
        amount = float(np.clip(weight, -FURTHEST, FURTHEST))
        targets[column] = amount if abs(amount) >= SLIGHT_WEIGHT else 0.0
    strongest_first = sorted(targets, key=lambda column: -abs(targets[column]))
    wanted = {column: targets[column] for column in strongest_first if targets[column]}
    if not wanted:
        return None

    for column, unprompted in _unprompted_z(features, scale).items():
        preference = CONSPICUOUS[features[column].measure] * targets.get(column, 0.0)
        # An adapter has only a share of the study's manner, so only that share needs putting back.
        targets[column] = preference + STUDY_SHARE * unprompted

    # What the other features are expected to be, in a response that has these amounts.
    covariance = effects.steadied(covariance)
    known = list(targets)
    amounts = np.array(list(targets.values()))
    target = covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], amounts)
    return Taste(features, wanted, target, frozenset(by_hand.keys() & wanted.keys()))


def _unprompted_z(features: Sequence[Feature], scale: Scale) -> dict[int, float]:
    """Where an unprompted answer lies among the study's responses, on the conspicuous features."""
    columns = [i for i, feature in enumerate(features) if feature.measure in CONSPICUOUS]
    scores = scale.centre.copy()
    scores[columns] = measured.measure([features[i] for i in columns], [UNPROMPTED_ANSWER])[0]
    return dict(zip(columns, scale(scores)[columns].tolist(), strict=True))


def choose_examples(study: ScoredResponses, z: np.ndarray, taste: Taste) -> list[Response]:
    """The responses nearest to the target that have all that is wanted, each to another prompt."""
    has_all = (z[:, list(taste.wanted)] * list(taste.wanted.values()) > 0).all(axis=1)
    rows = np.flatnonzero(study.asked & has_all)
    by_prompt: dict[Prompt, Response] = {}
    for row in rows[np.argsort(np.linalg.norm(z[rows] - taste.target, axis=1))]:
        response = study.responses[row]
        size = len(prompt_text(response.prompt)) + len(response.text)
        if response.text.strip() and size <= LONGEST_EXAMPLE:
            by_prompt.setdefault(response.prompt, response)
    return list(by_prompt.values())[:EXAMPLES]
