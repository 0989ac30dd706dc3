"""What a method is given and what it gives back.

A predictor turns a `Quiz` into a `Forecast`, and a generator a `Commission` into a `Generation`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.data import Prompt, Response, Sample
from fast_core.evaluation.accuracy import Texts
from fast_core.evaluation.comparison.plans import Effort
from fast_core.reward.farm import TIE, Choices
from fast_core.tuning.presets import TrainingPrompt, Tuned
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward


@dataclass(frozen=True)
class Pick:
    """A label as text. A tie has no such form."""

    prompt: Prompt
    shown: tuple[str, ...]
    chosen: int

    @property
    def text(self) -> str:
        return self.shown[self.chosen]


def picks(choices: Choices, responses: Sequence[Response]) -> list[Pick]:
    """Turn labels into text, leaving out the ties."""
    as_text = []
    for rows, chosen in zip(choices.shown.tolist(), choices.chosen.tolist(), strict=True):
        if chosen != TIE:
            shown = tuple(responses[row].text for row in rows if row >= 0)
            as_text.append(Pick(responses[rows[0]].prompt, shown, chosen))
    return as_text


@dataclass(frozen=True)
class Setting:
    model: str  # The language model that writes and is tuned.
    embedder: str
    effort: Effort
    seed: int


@dataclass(frozen=True)
class Quiz:
    """Labels to learn from, and choices to predict."""

    setting: Setting
    responses: list[Response]
    texts: Texts
    fixed: np.ndarray  # The responses on CPM's features, standardised.
    train: Choices
    test: Choices  # With its answers taken out.


@dataclass(frozen=True)
class Commission:
    """One person's labels to learn from, and prompts to answer for them."""

    setting: Setting
    picks: list[Pick]
    farm: RewardModel | SkippingReward  # Fitted to the same training labels.
    training: list[TrainingPrompt]
    prompts: list[Prompt]  # To answer.
    persona: str  # For the oracle alone.


@dataclass(frozen=True)
class Forecast:
    """What a predictor returns."""

    probabilities: np.ndarray  # Laid out as the test's `shown`.
    parameters: int = 0  # Trained for one person.


@dataclass(frozen=True)
class Generation:
    """What a generator returns."""

    answers: tuple[Sample, ...]  # One for each of the commission's prompts.
    tuned: Tuned | None = None
    parameters: int = 0  # Trained for one person.


@dataclass(frozen=True)
class Cost:
    parameters: int
    seconds: float  # For one person: learning, then predicting or answering.
    gigabytes: float  # The peak of the whole model process, or on CUDA of the GPU.
