"""The settings of a tuning run, and what a run reports. Light enough to import without torch."""

from dataclasses import dataclass

from fast_core.data import Decoding, Progress, Prompt


@dataclass(frozen=True)
class Preset:
    """How much a run samples and trains."""

    prompts: int  # To train on, at most.
    prompt_tokens: int  # Longer prompts are cut for the model.
    rounds: int
    plain_samples: int  # For each prompt and round.
    steered_samples: int  # Likewise, drawn with a hint.
    decoding: Decoding
    epochs: int
    batch_size: int
    rate: float  # The learning rate.
    validation_prompts: int
    rank: int = 8  # Of LoRA.
    trim_samples: bool = True  # Whether samples are `ranking.trimmed` before they are ranked.


PRESETS = {
    "quick": Preset(
        prompts=16,
        prompt_tokens=160,
        rounds=2,
        plain_samples=1,
        steered_samples=2,
        decoding=Decoding(max_tokens=144, temperature=0.8, top_k=40, top_p=0.9),
        epochs=2,
        batch_size=2,
        rate=1e-3,
        validation_prompts=6,
    ),
    # The paper's rate, 1.41e-5, is for tuning all weights; LoRA needs a far higher one.
    "paper": Preset(
        prompts=100,
        prompt_tokens=1024,
        rounds=5,
        plain_samples=10,
        steered_samples=0,
        decoding=Decoding(
            max_tokens=512, temperature=1.2, top_k=0, top_p=0.9, repetition_penalty=1
        ),
        epochs=5,
        batch_size=16,
        rate=2e-4,
        validation_prompts=16,
        trim_samples=False,
    ),
}
DEFAULT_PRESET = "quick"
REFINING_PRESETS = ("quick",)  # In a study, these start from the person's folded adapter.


@dataclass(frozen=True)
class TrainingPrompt:
    prompt: Prompt
    chosen: str | None  # The response that the person picked for it, if any.
    held_out: bool = False  # Then it is never trained on, and decides which round to keep.


@dataclass(frozen=True)
class Round:
    """Figures of the model's unhinted answers to the validation prompts after `number` rounds.

    Adapters that earlier versions stored lack the last figure, or the last four.
    """

    number: int
    reward: float
    words: float
    finished: float  # The share that ended by themselves.
    winners_reward: float | None  # Of the answers it was then trained on.
    repetition: float | None = None
    closeness: float | None = None  # To the prompt.
    drift: float | None = None  # From the base model, in nats a token.
    wins: float | None = None  # The share that are rated above round 0's. A tie counts half.


@dataclass(frozen=True)
class TuningProgress(Progress):
    """The progress of tuning, with the rounds measured so far."""

    rounds: tuple[Round, ...] = ()


@dataclass(frozen=True)
class Tuned:
    """What a finished run reports. It is stored with the adapter, under these field names."""

    rounds: tuple[Round, ...]
    prompts: int
    cut: int  # Prompts and answers that were shortened for the model.
    kept: int = -1  # The place in `rounds` of the one that the adapter is from.
    held_out: int = 0  # Validation prompts. With none to spare, training prompts stand in.
    warnings: tuple[str, ...] = ()  # What tuning made worse.
    distilled: int = 0  # Above zero only in older studies, where a head could replace the judge.
    from_folded: bool = False  # Whether round 0 is a folded adapter, and not the base model.
    why_not_folded: str = ""  # If the preset would have started from one.
    taste: str = ""  # What the person wanted then, in words.
