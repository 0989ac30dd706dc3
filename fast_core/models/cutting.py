"""Cut texts and conversations to a number of tokens, for any model whose tokeniser is at hand."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from fast_core.data import Message, Prompt

EXCHANGES_KEPT = 2  # Of a conversation that is too long for the model.
FEWEST_TURN_TOKENS = 8
TURN_TOKENS = 6  # What a chat template puts between two turns.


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
