"""What every way of running a language model offers. It needs no torch.

`TorchEngine` runs a model in this process. `ModelServer` runs everything else, through OpenAI's
protocol: somebody's server, or the llama.cpp that `LlamaCpp` starts on this machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fast_core.data import Decoding, Prompt, Report, Sample

Request = tuple[Prompt, str | None]  # A prompt, and the folder of the adapter to answer under.
TEMPLATE_TOKENS = 64  # Left free for what a chat template puts around a conversation.


@dataclass(frozen=True)
class EngineFacts:
    """What an engine is and can do. Finding this out loads no weights."""

    name: str  # By which a study knows the model.
    device: str
    adapts: str = ""  # The base model whose adapters it runs, if any.
    most_rows: int = 0  # Several people's answers are written as one batch of up to so many.
    metered: bool = False  # Whether texts go to a server, which may charge for each token.
    on_disk: bool = True  # False if its first use will download it.
    remarks: tuple[str, ...] = ()  # What a researcher should know of its results.


class Engine(Protocol):
    @property
    def context(self) -> int:
        """How many tokens of prompt and answer together the model can hold."""

    def count_tokens(self, prompt: Prompt) -> int:
        """How many tokens the model is given for this conversation."""

    def fit_prompt(self, prompt: Prompt, limit: int) -> Prompt:
        """Cut a conversation to about `limit` tokens, if the engine can count them exactly."""

    def shorten(self, text: str, limit: int) -> str:
        """The text itself if it fits in `limit` tokens, else its start and its end."""

    def stream(
        self, requests: Sequence[Request], decoding: Decoding, seeds: Sequence[int], report: Report
    ) -> list[Sample]:
        """Answer a few requests side by side, reporting `Drafts` as they grow."""

    def sample(
        self, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report
    ) -> list[Sample]:
        """Draw one sample for each prompt, with no adapter."""

    def rate(self, texts: Sequence[str], questions: Sequence[str], report: Report) -> np.ndarray:
        """The probabilities of the replies 1 to 5, to each text followed by each question.

        The shape is texts × questions × 5. A reply that is no rating has zeros.
        """

    def choose(self, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        """The probability that the reply to each request is each of the digits 1 to `count`."""


def as_much_as_fits(engine: Engine, prompt: Prompt, answer_tokens: int) -> Prompt:
    room = engine.context - min(answer_tokens, engine.context // 2) - TEMPLATE_TOKENS
    return engine.fit_prompt(prompt, room)
