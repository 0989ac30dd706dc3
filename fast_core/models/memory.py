"""How many tokens a device takes at once, and taking fewer after it has run out of memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from fast_core.errors import StudioError

Result = TypeVar("Result")
# Attention within a packed pass grows with the square of its length, so a longer one is slower per token.
PASS_TOKENS = {"cpu": 384, "mps": 1_024, "cuda": 2_048}
CACHE_BYTES = 700 * 2**20  # Where free memory is shared with everything else on the machine.
SMALLEST_SHARE = 1 / 64


@dataclass
class MemoryBudget:
    device: str
    cached_token_bytes: int
    trained_token_bytes: int  # The activations and logits that a backward pass needs.
    share: float = 1.0

    def _tokens(self, token_bytes: int) -> int:
        free = CACHE_BYTES
        if self.device == "cuda":  # Half of it: the rest is for logits, and for a typed prompt meanwhile.
            free = (torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()) // 2
        return int(free * self.share / token_bytes)

    @property
    def pass_tokens(self) -> int:
        return max(int(PASS_TOKENS[self.device] * self.share), 16)

    @property
    def cached_tokens(self) -> int:
        """Prompt and answer tokens in one batch of sampling."""
        return self._tokens(self.cached_token_bytes)

    @property
    def trained_tokens(self) -> int:
        """Tokens between two backward passes."""
        return min(self._tokens(self.trained_token_bytes), self.pass_tokens)

    def attempt(self, work: Callable[[], Result]) -> Result:
        """Do work that sizes itself by this room, halving the room until it fits."""
        while self.share >= SMALLEST_SHARE:
            try:
                return work()
            except torch.OutOfMemoryError:
                self.share /= 2
            torch.cuda.empty_cache()  # Out here, where the error no longer holds on to the tensors.
        self.share = 1.0
        raise StudioError(
            "The device ran out of memory even on the smallest batch. Close other programs that use it, "
            "or choose a smaller model with --model."
        )
