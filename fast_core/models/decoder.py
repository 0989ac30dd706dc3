"""Give the next token's logits for a left-padded batch, on transformers' own cache."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from fast_core.models import packing
from fast_core.models.language_model import LanguageModel
from fast_core.models.mixing import LowRank, Mixture


class Decoder:
    def __init__(
        self, model: LanguageModel, prompts: Sequence[list[int]], adapters: Sequence[LowRank | None]
    ) -> None:
        self._model = model
        self._prompts = prompts
        self._adapters = adapters
        self._mixture = Mixture.of(adapters)
        self._cache = DynamicCache(config=model.network.config)
        self._padded = model.pad_left(prompts)
        self._mask = self._padded["attention_mask"]

    def prefill(self) -> Iterator[None]:
        """Read the prompts, yielding after each pass, and set `first_logits`."""
        if self._model.shares_prefixes:
            yield from self._read_packed()
        else:
            self.first_logits = self._read(**self._padded)
            yield

    def _read_packed(self) -> Iterator[None]:
        """Read a start that prompts share only once, and then copy it to each of their rows."""
        model = self._model
        width = self._mask.shape[1]
        logits: dict[int, Tensor] = {}
        nodes_of_row: dict[int, np.ndarray] = {}
        states = []  # By pass: each layer's keys and then its values, as heads × nodes × size.
        nodes_read = 0
        for adapter in dict.fromkeys(self._adapters):  # A prefix reads differently under each.
            rows = [row for row, own in enumerate(self._adapters) if own is adapter]
            tree = packing.Tree.of([self._prompts[row] for row in rows])
            last_nodes, last_of_row = tree.last_nodes()
            ends = []
            for one in packing.passes(model, self._mixture.of_rows(rows[:1]), tree, last_nodes):
                layers = one.output.cache.layers
                kept = [state for layer in layers for state in (layer.keys, layer.values)]
                states.append([state[0, :, -len(one.nodes) :].clone() for state in kept])
                ends.append(one.logits)
                yield
            logits.update(zip(rows, torch.cat(ends)[model.tensor(last_of_row)], strict=True))
            for row, path in zip(rows, tree.paths, strict=True):
                # The padding repeats a node, and is masked.
                nodes_of_row[row] = nodes_read + np.pad(path, (width - len(path), 0))
            nodes_read += len(tree.tokens)

        in_order = range(len(self._prompts))
        self.first_logits = torch.stack([logits[row] for row in in_order])
        nodes = model.tensor(np.array([nodes_of_row[row] for row in in_order]))
        by_row = (
            torch.cat(by_pass, dim=1)[:, nodes].transpose(0, 1)
            for by_pass in zip(*states, strict=True)
        )
        for layer, (keys, values) in enumerate(zip(by_row, by_row, strict=True)):
            self._cache.update(keys, values, layer)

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
