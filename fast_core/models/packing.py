"""Read many token sequences as one prefix tree, so that a start they share is computed once.

The tree's nodes are laid end to end in depth-first order, and a mask lets each see its ancestors
alone. That gives the logits of separate passes with no padding. The judge and training
both read this way.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from fast_core.models.language_model import Adapter, LanguageModel


@dataclass(frozen=True)
class Tree:
    """A prefix tree. The arrays have an entry per node, in depth-first order."""

    tokens: np.ndarray
    depth: np.ndarray
    end: np.ndarray  # A node's descendants are the nodes after it and before this one.
    paths: list[np.ndarray]  # Each sequence's nodes.

    @classmethod
    def of(cls, sequences: Sequence[list[int]], share: bool = True) -> "Tree":
        """Build the tree. Without `share`, each sequence is a branch of its own from the root."""
        tokens = []
        depths = []
        paths = [np.zeros(0, int)] * len(sequences)
        end = np.zeros(sum(map(len, sequences)), int)
        size = 0
        previous = np.zeros(0, int)
        path = np.zeros(0, int)
        # In sorted order, no earlier sequence shares more with this one than the previous does.
        for index in sorted(range(len(sequences)), key=lambda index: sequences[index]):
            sequence = np.array(sequences[index])
            shared = common_start(previous, sequence) if share else 0
            new_nodes = size + np.arange(len(sequence) - shared)
            tokens.append(sequence[shared:])
            depths.append(np.arange(shared, len(sequence)))
            size += len(new_nodes)
            path = np.append(path[:shared], new_nodes)
            paths[index] = path
            end[path] = size
            previous = sequence
        return cls(np.concatenate(tokens), np.concatenate(depths), end[:size], paths)

    def last_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct nodes at which sequences end, and each sequence's index in those."""
        return np.unique([path[-1] for path in self.paths], return_inverse=True)


def common_start(one: np.ndarray, other: np.ndarray) -> int:
    """The length of the longest prefix that two sequences share."""
    size = min(len(one), len(other))
    differences = np.flatnonzero(one[:size] != other[:size])
    return int(differences[0]) if len(differences) else size


@dataclass(frozen=True)
class Pass:
    """One forward pass, over a stretch of a tree's nodes."""

    nodes: np.ndarray
    wanted: np.ndarray  # The indices in `nodes` that have a row of logits.
    output: Any  # The network's.

    @property
    def logits(self) -> torch.Tensor:
        return self.output.logits[0]


def passes(
    model: LanguageModel, adapter: Adapter, tree: Tree, wanted: np.ndarray, **options: Any
) -> Iterator[Pass]:
    """Read a tree in stretches that fit the memory budget, with logits at the wanted nodes only.

    The cache keeps just the ancestors of what is still to come, so it does not grow with the tree.
    `options` go to the network.
    """
    all_nodes = np.arange(len(tree.tokens))
    is_wanted = np.isin(all_nodes, wanted)
    if model.shares_prefixes:
        count = math.ceil(len(all_nodes) / model.memory_budget.pass_tokens)
        stretches = np.array_split(all_nodes, count)
    else:
        stretches = sorted(tree.paths, key=lambda path: path[0])

    cache = DynamicCache()
    cached_nodes = np.zeros(0, int)
    for nodes in stretches:
        wanted_here = np.flatnonzero(is_wanted[nodes])
        context_nodes = np.append(cached_nodes, nodes)
        inputs: dict[str, Any] = {
            "input_ids": model.tensor(tree.tokens[nodes][None]),
            "position_ids": model.tensor(tree.depth[nodes][None]),
            "logits_to_keep": model.tensor(wanted_here),
            "use_cache": model.shares_prefixes,
        }
        if model.shares_prefixes:
            inputs["attention_mask"] = _ancestors_mask(model, tree, nodes, context_nodes)
            inputs["cache"] = cache
        yield Pass(nodes, wanted_here, model.forward(adapter, **inputs, **options))

        still_needed = np.flatnonzero(tree.end[context_nodes] > nodes[-1] + 1)
        cached_nodes = context_nodes[still_needed]
        index = model.tensor(still_needed)
        for layer in cache.layers:
            layer.keys = layer.keys[:, :, index]
            layer.values = layer.values[:, :, index]


def _ancestors_mask(
    model: LanguageModel, tree: Tree, nodes: np.ndarray, context_nodes: np.ndarray
) -> torch.Tensor:
    """An additive attention mask that lets each of `nodes` see itself and its ancestors alone."""
    query = model.tensor(nodes)[:, None]
    key = model.tensor(context_nodes)
    hidden = (key > query) | (query >= model.tensor(tree.end[context_nodes]))
    mask = torch.zeros_like(hidden, dtype=model.network.dtype).masked_fill(hidden, -torch.inf)
    return mask[None, None]
