"""Give the next token's logits for a left-padded batch, on transformers' own cache."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from fast_core.models.language_model import LanguageModel
from fast_core.models.mixing import LowRank, Mixture


class Decoder:
    """Gives the next token's logits for a left-padded batch, on transformers' own cache."""

    def __init__(
        self, model: LanguageModel, prompts: Sequence[list[int]], adapters: Sequence[LowRank | None]
    ) -> None:
        self._model = model
        self._mixture = Mixture.of(adapters)
        self._cache = DynamicCache(config=model.network.config)
        self._padded = model.pad_left(prompts)
        self._mask = self._padded["attention_mask"]

    def read_prompts(self) -> Tensor:
        """Return the logits of each row's first token."""
        return self._read(**self._padded)

    def step(self, tokens: Tensor) -> Tensor:
        """Read one more token for each row, and return the logits of the next."""
        positions = self._mask.sum(dim=1, keepdim=True)
        self._mask = torch.cat([self._mask, torch.ones_like(positions)], dim=1)
        return self._read(
            input_ids=tokens[:, None], attention_mask=self._mask, position_ids=positions
        )

    def keep(self, rows: list[int]) -> None:
        """Go on with these rows alone, which are then numbered in this order."""
        self._mask = self._mask[rows]
        self._mixture = self._mixture.of_rows(rows)
        # Not `batch_select_indices`, which the recurrent layers of a hybrid model lack.
        self._cache.reorder_cache(self._model.tensor(np.array(rows)))

    def _read(self, **inputs: Tensor) -> Tensor:
        output = self._model.forward(
            self._mixture, **inputs, cache=self._cache, use_cache=True, logits_to_keep=1
        )
        return output.logits[:, -1]
