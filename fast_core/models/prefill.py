"""Read a batch of prompts into the key-value cache that decoding continues from."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import Cache, DynamicCache, DynamicLayer

from fast_core.models import packing
from fast_core.models.language_model import LanguageModel


class _RoomyLayer(DynamicLayer):
    """A layer's cache with room for the answers, so that a step writes one token and copies nothing."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, used: int) -> None:
        super().__init__()
        self.is_initialized, self.device, self._whole = True, keys.device, (keys, values)
        self._show(len(keys), used)

    def _show(self, rows: int, used: int) -> None:
        self.keys, self.values = (whole[:rows, :, :used] for whole in self._whole)

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        self._show(len(keys), self.keys.shape[2] + 1)
        self.keys[:, :, -1:], self.values[:, :, -1:] = keys, values
        return self.keys, self.values

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        moved = torch.nonzero(indices != torch.arange(len(indices), device=indices.device))[:, 0]
        for part in (self.keys, self.values):
            part[moved] = part[indices[moved]]
        self._show(len(indices), self.keys.shape[2])


def prefill(
    model: LanguageModel, adapter: str | None, prompts: Sequence[list[int]], answer_tokens: int
) -> Generator[None, None, tuple[torch.Tensor, Cache]]:
    """Yields between passes, and returns the next token's logits and the cache, left-padded, a row per prompt."""
    if not model.shares_prefixes:
        cache = DynamicCache(config=model.network.config)
        output = model.forward(adapter, **model.pad_left(prompts), cache=cache, use_cache=True, logits_to_keep=1)
        return output.logits[:, -1], cache

    tree, width = packing.Tree.of(prompts), max(map(len, prompts))
    lasts, row = np.unique([path[-1] for path in tree.paths], return_inverse=True)
    logits, stretches = [], []
    for part in packing.passes(model, adapter, tree, lasts):
        new = slice(-len(part.nodes), None)
        logits.append(part.logits)
        stretches.append([(x.keys[0, :, new].clone(), x.values[0, :, new].clone()) for x in part.output.cache.layers])
        yield

    # Padding and the room for answers repeat node 0. The one is masked, and the other overwritten.
    nodes = model.tensor(np.array([np.pad(path, (width - len(path), answer_tokens)) for path in tree.paths]))
    layers = []
    for layer in zip(*stretches, strict=True):
        keys, values = (torch.cat(parts, dim=1)[:, nodes].transpose(0, 1) for parts in zip(*layer, strict=True))
        layers.append(_RoomyLayer(keys, values, width))
    return torch.cat(logits)[model.tensor(row)], Cache(layers=layers)
