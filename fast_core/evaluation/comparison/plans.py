"""Which methods there are, and how large a comparison is. It needs no torch."""

from dataclasses import dataclass, replace

from fast_core.data import Decoding, Machine
from fast_core.tuning.presets import PRESETS, Preset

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
