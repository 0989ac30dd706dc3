"""Read many token sequences as one prefix tree, so that what they start with in common is computed once.

The tree's nodes are laid end to end in depth-first order, and a mask lets each see its ancestors alone.
That gives the logits of separate passes with no padding. The judge, the sampler and training all read this way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from fast_core.models.language_model import LanguageModel


@dataclass(frozen=True)
class Tree:
    tokens: np.ndarray
    depth: np.ndarray
    end: np.ndarray  # A node's descendants are the nodes after it, up to but not including this one.
    paths: list[np.ndarray]  # Each sequence's nodes.

    @classmethod
    def of(cls, sequences: Sequence[list[int]], share: bool = True) -> "Tree":
        tokens, depth, paths, ends = [], [], {}, {}
        last, path, size = np.zeros(0, int), np.zeros(0, int), 0
        for i in sorted(range(len(sequences)), key=sequences.__getitem__):
            own = np.array(sequences[i])
            shared = common_start(last, own) if share else 0
            tokens.append(own[shared:])
            depth.append(np.arange(shared, len(own)))
            path = paths[i] = np.append(path[:shared], size + np.arange(len(own) - shared))
            last, size = own, size + len(own) - shared
            ends[i] = size
        end = np.zeros(size, int)
        for i, stop in ends.items():
            end[paths[i]] = stop
        return cls(np.concatenate(tokens), np.concatenate(depth), end, [paths[i] for i in range(len(sequences))])


def common_start(one: np.ndarray, other: np.ndarray) -> int:
    size = min(len(one), len(other))
    return int(np.append(one[:size] != other[:size], True).argmax())


@dataclass(frozen=True)
class Pass:
    nodes: np.ndarray
    wanted: np.ndarray  # The places in `nodes` that have a row of logits.
    output: Any

    @property
    def logits(self) -> torch.Tensor:
        return self.output.logits[0]


def passes(model: LanguageModel, adapter: str | None, tree: Tree, wanted: np.ndarray, **more: Any) -> Iterator[Pass]:
    """Read a tree in stretches that fit the token budget, with logits at the wanted nodes only.

    The cache keeps just the ancestors of what is still to come, so memory does not grow with the tree.
    """
    size, is_wanted = len(tree.tokens), np.isin(np.arange(len(tree.tokens)), wanted)
    if model.shares_prefixes:
        stretches = np.array_split(np.arange(size), -(-size // model.memory_budget.pass_tokens))
    else:
        stretches = sorted(tree.paths, key=lambda path: path[0])
    cache, held = DynamicCache(), np.zeros(0, int)
    for nodes in stretches:
        keep, seen = np.flatnonzero(is_wanted[nodes]), np.append(held, nodes)
        inputs = {"input_ids": tree.tokens[nodes][None], "position_ids": tree.depth[nodes][None]}
        given = {name: model.tensor(value) for name, value in inputs.items()} | more
        if model.shares_prefixes:
            row, column = model.tensor(nodes)[:, None], model.tensor(seen)
            hidden = (column > row) | (row >= model.tensor(tree.end[seen]))
            mask = torch.zeros_like(hidden, dtype=model.network.dtype).masked_fill(hidden, -torch.inf)
            given |= {"attention_mask": mask[None, None], "cache": cache}
        output = model.forward(adapter, **given, use_cache=model.shares_prefixes, logits_to_keep=model.tensor(keep))
        yield Pass(nodes, keep, output)
        alive = np.flatnonzero(tree.end[seen] > nodes[-1] + 1)
        held, index = seen[alive], model.tensor(alive)
        for layer in cache.layers:
            layer.keys, layer.values = layer.keys[:, :, index], layer.values[:, :, index]
