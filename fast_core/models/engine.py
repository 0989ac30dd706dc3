"""What every way of running a language model offers, and how a server is named. It needs no torch.

`TorchEngine` runs a model in this process. `ModelServer` runs everything else, through OpenAI's
protocol: somebody's server, or the llama.cpp that `LlamaCpp` starts on this machine.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import urlsplit

import numpy as np

from fast_core.data import Decoding, Message, Prompt, Report, Sample
from fast_core.errors import StudioError

KEY_VARIABLE = "FAST_STUDIO_SERVER_KEY"
SERVER_DEVICE = "a model server"
# A served model's name ends with one of these, by whether the server gives log-probs. A study keeps
# the name and never the address, so that opening somebody's study sends nothing anywhere.
WITH_CHANCES = " (served)"
WITHOUT_CHANCES = " (served, whole ratings only)"
CHARACTERS_PER_TOKEN = 4
BYTES_PER_TOKEN = 3  # On the low side, for a text that must fit.
CANNOT_JUDGE = "cannot judge"  # Marks that error, as only its words come back from the worker.

EXCHANGES_KEPT = 2  # Of a conversation that is too long for the model.
FEWEST_TURN_TOKENS = 8
TURN_TOKENS = 6  # What a chat template puts between two turns.

Request = tuple[Prompt, str | None]  # A prompt, and the folder of the adapter to answer under.
TEMPLATE_TOKENS = 64  # Left free for what a chat template puts around a conversation.


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not self.model:
            raise StudioError(
                "A model server needs both --server, such as http://127.0.0.1:8080/v1, "
                "and --server-model."
            )
        if "@" in parts.netloc or parts.query:
            raise StudioError(
                "The server's address cannot hold a password or a query. "
                f"Put its key in {KEY_VARIABLE}."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise StudioError(f"{KEY_VARIABLE} holds a character that no key has. Copy it again.")


def shorten_roughly(text: str, limit: int) -> str:
    """Keep the start and the end of a text of over `limit` tokens, for an unknown tokeniser."""
    half = limit * CHARACTERS_PER_TOKEN // 2
    return text if len(text) <= 2 * half else f"{text[:half]} […] {text[-half:]}"


def is_served(name: str) -> bool:
    return name.endswith((WITH_CHANCES, WITHOUT_CHANCES))


def server_name(name: str) -> str:
    """The name by which the server itself knows a served model."""
    return name.removesuffix(WITH_CHANCES).removesuffix(WITHOUT_CHANCES)


class CutsToFit(ABC):
    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    def decode(self, tokens: Sequence[int]) -> str: ...

    def shorten(self, text: str, limit: int) -> str:
        """The text itself if it fits in `limit` tokens, else its start and its end."""
        tokens = self.encode(text)
        if len(tokens) <= limit:
            return text
        half = limit // 2
        return f"{self.decode(tokens[:half])} […] {self.decode(tokens[-half:])}"

    def fit_prompt(self, prompt: Prompt, limit: int) -> Prompt:
        """Cut a conversation to about `limit` tokens.

        The oldest exchanges go first, then the middles of the longest turns.
        """
        lengths = [len(self.encode(turn.content)) for turn in prompt]
        user_turns = [i for i, turn in enumerate(prompt) if turn.role == "user"]
        for first_kept in [0, *user_turns[1 : 1 - EXCHANGES_KEPT]]:
            rows = [i for i, turn in enumerate(prompt) if turn.role == "system" or i >= first_kept]
            kept = tuple(prompt[row] for row in rows)
            if sum(lengths[row] for row in rows) + TURN_TOKENS * (len(rows) - 1) <= limit:
                return kept

        # Short turns stay whole, and the long ones share what is left equally.
        sizes = sorted(len(self.encode(turn.content)) for turn in kept)
        turn_limit = FEWEST_TURN_TOKENS
        for whole_turns in range(len(sizes)):
            left = limit - sum(sizes[:whole_turns])
            turn_limit = max(turn_limit, left // (len(sizes) - whole_turns))
        return tuple(Message(turn.role, self.shorten(turn.content, turn_limit)) for turn in kept)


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
