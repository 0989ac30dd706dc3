"""The design of a comparison: its methods, its size, its splits, and what a method is given."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import psutil

from fast_core.data import Decoding, Machine, Prompt, Question, Response, Sample, content_id
from fast_core.reward.farm import TIE, Choices
from fast_core.tuning.presets import PRESETS, Preset, TrainingPrompt, Tuned
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward

# By the name that `--methods` takes, each method's name in tables.
PREDICTORS = {
    "farm": "FaRM (ours)",
    "farm-alone": "FaRM (ours), own labels",
    "farm-paper": "the paper's FaRM",
    "cpm": "CPM",
    "longer": "the longer one wins",
    "random": "random",
    "many-shot-choice": "many-shot prompting",
    "rm-lora": "reward model, LoRA",
    "rm-whole": "reward model, whole",
}
BASE = "zero-shot"
FAST = "rft-farm"
ORACLE = "oracle"
GENERATORS = {
    BASE: "zero-shot",
    "retrieval": "retrieval",
    "many-shot": "many-shot",
    "profile-prompt": "profile in the prompt",
    ORACLE: "oracle, told the persona",
    "sft": "SFT",
    "dpo": "DPO",
    "best-of-n-farm": "best-of-N, FaRM",
    "best-of-n-rm": "best-of-N, reward model",
    FAST: "RFT, FaRM (FaST)",
    "rft-rm": "RFT, reward model",
    "online-dpo-farm": "online DPO, FaRM",
    "online-dpo-rm": "online DPO, reward model",
    "ppo-farm": "PPO, FaRM",
    "ppo-rm": "PPO, reward model",
}
METHODS = PREDICTORS | GENERATORS


@dataclass(frozen=True)
class Effort:
    """All that decides what one method does with one person's labels."""

    tuning: Preset  # For RFT, online DPO and PPO; SFT and DPO take its batch, rate and rank.
    decoding: Decoding
    offline_epochs: int  # Of SFT and DPO.
    reward_epochs: int
    best_of: int


@dataclass(frozen=True)
class Plan:
    """The size of a whole comparison."""

    splits: int
    labels: tuple[int, ...]  # A person's training labels, swept.
    model_splits: int  # Predictors that run a model use the first so many splits,
    model_labels: tuple[int, ...]  # and these sizes. Generators: the first split, the last size.
    test_labels: int  # At most, a person and split, where a predictor runs a model.
    test_prompts: int
    people: int  # To generate for, unless they are named.
    judge_checks: int  # Known choices that the judge is tried on.
    judge: str
    effort: Effort


_QUICK = PRESETS["quick"]
PLANS = {
    "smoke": Plan(
        splits=1,
        labels=(2, 3),
        model_splits=1,
        model_labels=(3,),
        test_labels=2,
        test_prompts=2,
        people=2,
        judge_checks=2,
        judge="",
        effort=Effort(
            tuning=replace(
                _QUICK,
                prompts=2,
                validation_prompts=1,
                rounds=1,
                epochs=1,
                decoding=Decoding(max_tokens=8, temperature=1.0),
            ),
            decoding=Decoding(max_tokens=8),
            offline_epochs=1,
            reward_epochs=1,
            best_of=2,
        ),
    ),
    "quick": Plan(
        splits=5,
        labels=(4, 8, 16, 32),
        model_splits=1,
        model_labels=(8,),
        test_labels=12,
        test_prompts=20,
        people=2,
        judge_checks=24,
        judge="HuggingFaceTB/SmolLM2-360M-Instruct",
        effort=Effort(
            tuning=replace(
                _QUICK,
                prompts=8,
                validation_prompts=3,
                epochs=1,
                decoding=replace(_QUICK.decoding, max_tokens=36),
            ),
            decoding=Decoding(max_tokens=36),
            offline_epochs=2,
            reward_epochs=3,
            best_of=4,
        ),
    ),
    "paper": Plan(
        splits=5,
        labels=(8, 16, 32, 64),
        model_splits=5,
        model_labels=(8, 16, 32, 64),
        test_labels=1_000,
        test_prompts=50,
        people=1_000,
        judge_checks=200,
        judge="microsoft/Phi-4-mini-instruct",
        effort=Effort(
            tuning=PRESETS["paper"],
            decoding=Decoding(max_tokens=512, repetition_penalty=1),
            offline_epochs=10,
            reward_epochs=10,
            best_of=10,
        ),
    ),
}


def default_plan(machine: Machine) -> str:
    return "paper" if machine.capable else "quick"


@dataclass(frozen=True)
class Split:
    """Labels in a random order that is the same for people who were shown the same responses."""

    training: Choices
    validation: Choices
    held: Choices  # Out, for testing.

    @classmethod
    def of(cls, choices: Choices, number: int, seed: int) -> "Split":
        keys = [content_id(seed, number, sorted(set(row) - {-1})) for row in choices.shown.tolist()]
        choices = choices[np.argsort(keys, kind="stable")]
        groups, group_of_label = np.unique(choices.group, return_inverse=True)
        rank = np.random.default_rng([seed, number]).permutation(len(groups))[group_of_label]
        quarter = max(len(groups) // 4, 1)
        validation_end = min(2 * quarter, len(groups) - 1)  # The last group is for training.
        held = rank < quarter
        validating = ~held & (rank < validation_end)
        return cls(
            training=choices[~held & ~validating],
            validation=choices[validating],
            held=choices[held],
        )

    def train(self, size: int) -> Choices:
        """Up to so many labels a person. A smaller size is the start of a larger one."""
        return self.training.first_of_each(size)

    def test(self, most: int) -> Choices:
        """Picks by people who have training labels, but not on pairs chosen for being hard."""
        held = self.held
        testable = (held.chosen != TIE) & held.unbiased & np.isin(held.person, self.training.person)
        return held[testable].first_of_each(most)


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


def as_picks(choices: Choices, responses: Sequence[Response]) -> list[Pick]:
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
