"""What a method that runs a model is given, and what it gives back. It needs no torch."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from fast_core.data import Prompt, Question, Response, Sample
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

    @property
    def beaten(self) -> list[str]:
        return [text for text in self.shown if text != self.text]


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
class Case:
    """One person's picks to learn from, and the questions to test on."""

    setting: Setting
    picks: list[Pick]
    questions: list[Question]  # A predictor chooses among the responses. A generator gets none.
    # For generators alone:
    farm: RewardModel | SkippingReward | None = None  # Fitted to the same picks.
    training: Sequence[TrainingPrompt] = ()
    persona: str = ""  # For the oracle.


@dataclass(frozen=True)
class Cost:
    parameters: int
    seconds: float  # For one person: learning, then predicting or answering.
    gigabytes: float  # The peak of the whole model process, or on CUDA of the GPU.


@dataclass(frozen=True)
class Outcome:
    cost: Cost
    chances: Sequence[list[float]] = ()  # From a predictor: of each response to each question.
    answers: Sequence[Sample] = ()  # From a generator: one for each question.
    tuned: Tuned | None = None


class Meter:
    """Measures a block's wall time, and this process's peak memory during it."""

    def __enter__(self) -> "Meter":
        self.gigabytes = 0.0
        self._finished = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        self._started = time.perf_counter()
        return self

    def __exit__(self, *error: object) -> None:
        self.seconds = time.perf_counter() - self._started
        self._finished.set()
        self._watcher.join()

    def _watch(self) -> None:
        while True:
            self.gigabytes = max(self.gigabytes, psutil.Process().memory_info().rss / 1e9)
            if self._finished.wait(0.1):
                return
