"""Sample answers to a batch of prompts: prefill the key-value cache, then decode token by token.

This is a plain loop rather than `generate`: prompts share their prefill, finished rows leave the
batch, and the caller gets control after every token to stream, cancel or serve somebody else. A
row's random draws depend on its seed and its prompt alone, so a sample is the same in whatever
batch it is drawn.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, DynamicCache, DynamicLayer

from fast_core.data import Decoding, Progress, Report, Sample, content_id, silent
from fast_core.models import packing
from fast_core.models.language_model import LanguageModel

Answers = list[list[int]]  # Each row's tokens so far.


def sample(
    model: LanguageModel,
    prompts: Sequence[list[int]],
    decoding: Decoding,
    seed: int | Sequence[int],
    adapter: str | None = None,
    report: Report = silent,
) -> list[Sample]:
    """Draw one sample for each prompt, in batches of similar length. `seed` may be one a row."""
    seeds = row_seeds(prompts, seed) if isinstance(seed, int) else seed
    longest_first = sorted(range(len(prompts)), key=lambda row: (-len(prompts[row]), prompts[row]))
    samples: dict[int, Sample] = {}

    def sample_next_batch() -> None:
        waiting = longest_first[len(samples) :]
        row_tokens = len(prompts[waiting[0]]) + decoding.max_tokens
        most_rows = max(model.memory_budget.cached_tokens // row_tokens, 1)
        batches_left = math.ceil(len(waiting) / most_rows)
        batch = waiting[: math.ceil(len(waiting) / batches_left)]
        batch_prompts = [prompts[row] for row in batch]
        batch_seeds = [seeds[row] for row in batch]
        for answers in steps(model, batch_prompts, decoding, batch_seeds, adapter):
            done = len(samples) + len(batch) * max(map(len, answers)) / decoding.max_tokens
            report(Progress("Sampling answers", done, len(prompts)))
        for row, tokens in zip(batch, answers, strict=True):
            samples[row] = as_sample(model, tokens)

    while len(samples) < len(prompts):
        model.memory_budget.attempt(sample_next_batch)
    return [samples[row] for row in range(len(prompts))]


def row_seeds(prompts: Sequence[list[int]], seed: int) -> list[int]:
    """Derive a seed for each row from its prompt. A prompt that comes again gets another."""
    occurrences = Counter[str]()
    seeds = []
    for prompt in map(str, prompts):
        occurrences[prompt] += 1
        seeds.append(content_id(seed, prompt, occurrences[prompt]))
    return seeds


def as_sample(model: LanguageModel, tokens: Sequence[int]) -> Sample:
    finished = bool(tokens) and tokens[-1] in model.stop_ids
    return Sample(model.decode(tokens).strip(), finished, len(tokens))


@torch.no_grad()
def steps(
    model: LanguageModel,
    prompts: Sequence[list[int]],
    decoding: Decoding,
    seeds: Sequence[int],
    adapter: str | None,
) -> Iterator[Answers]:
    """Yield every row's tokens so far after each pass. A finished row ends with its stop token."""
    logits, cache = yield from _prefill(model, adapter, prompts, decoding.max_tokens)

    uniforms = [
        np.random.default_rng(seed).random(decoding.max_tokens, np.float32) for seed in seeds
    ]
    draws = model.tensor(np.array(uniforms))
    answers: Answers = [[] for _ in prompts]
    # `mask`, `written` and the cache have a row for each of the prompts in `live`.
    live = list(range(len(prompts)))
    mask = model.pad_left(prompts)["attention_mask"]
    written = mask.new_zeros((len(prompts), 0))
    for step in range(decoding.max_tokens):
        tokens = next_tokens(logits.float(), written, decoding, draws[live, step])
        written = torch.cat([written, tokens[:, None]], dim=1)
        for row, token in zip(live, tokens.tolist(), strict=True):
            answers[row].append(token)
        yield answers

        unfinished = [i for i, row in enumerate(live) if answers[row][-1] not in model.stop_ids]
        if not unfinished or step + 1 == decoding.max_tokens:
            return
        if len(unfinished) < len(live):
            order = _fill_gaps(unfinished)
            index = torch.tensor(order, device=model.device)
            live = [live[i] for i in order]
            mask = mask[index]
            written = written[index]
            cache.batch_select_indices(index)

        positions = mask.sum(dim=1, keepdim=True)
        mask = torch.cat([mask, torch.ones_like(positions)], dim=1)
        output = model.forward(
            adapter,
            input_ids=written[:, -1:],
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
        )
        logits = output.logits[:, -1]


def next_tokens(logits: Tensor, written: Tensor, decoding: Decoding, draws: Tensor) -> Tensor:
    """Pick each row's next token, given its answer so far and one uniform random number."""
    repeated = logits.gather(1, written)
    penalty = decoding.repetition_penalty
    penalised = torch.where(repeated > 0, repeated / penalty, repeated * penalty)
    logits = logits.scatter(1, written, penalised)
    if decoding.temperature == 0:
        return logits.argmax(dim=1)

    vocabulary = logits.shape[1]
    top_logits, top_tokens = logits.topk(min(decoding.top_k or vocabulary, vocabulary))
    probabilities = ((top_logits - top_logits[:, :1]) / decoding.temperature).softmax(dim=1)
    past_top_p = probabilities.cumsum(dim=1) - probabilities > decoding.top_p
    cumulative = probabilities.masked_fill(past_top_p, 0).cumsum(dim=1)
    picked = torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:])
    return top_tokens.gather(1, picked).squeeze(1)


def _fill_gaps(rows: list[int]) -> list[int]:
    """Reorder the rows that stay so that the last fill the gaps, and the rest need not move."""
    staying = set(rows)
    movers = list(rows)
    return [row if row in staying else movers.pop() for row in range(len(rows))]


def _prefill(
    model: LanguageModel, adapter: str | None, prompts: Sequence[list[int]], answer_tokens: int
) -> Generator[Answers, None, tuple[Tensor, Cache]]:
    """Read the prompts, yielding empty answers between passes.

    Returns the next token's logits and the left-padded cache, each with a row per prompt.
    """
    if not model.shares_prefixes:
        cache = DynamicCache(config=model.network.config)
        inputs = model.pad_left(prompts)
        output = model.forward(adapter, **inputs, cache=cache, use_cache=True, logits_to_keep=1)
        return output.logits[:, -1], cache

    tree = packing.Tree.of(prompts)
    last_nodes, row_of_prompt = tree.last_nodes()
    logits = []
    keys = []  # By pass, then by layer.
    values = []
    for forward_pass in packing.passes(model, adapter, tree, last_nodes):
        new = slice(-len(forward_pass.nodes), None)
        layers = forward_pass.output.cache.layers
        logits.append(forward_pass.logits)
        keys.append([layer.keys[0, :, new].clone() for layer in layers])
        values.append([layer.values[0, :, new].clone() for layer in layers])
        yield [[] for _ in prompts]

    # The padding and the space for answers repeat node 0. One is masked, the other overwritten.
    width = max(map(len, prompts))
    padded_paths = [np.pad(path, (width - len(path), answer_tokens)) for path in tree.paths]
    nodes = model.tensor(np.array(padded_paths))

    def by_prompt(by_pass: list[list[Tensor]], layer: int) -> Tensor:
        by_node = torch.cat([tensors[layer] for tensors in by_pass], dim=1)
        return by_node[:, nodes].transpose(0, 1)

    cache_layers = [
        _PreallocatedLayer(by_prompt(keys, layer), by_prompt(values, layer), width)
        for layer in range(len(keys[0]))
    ]
    return torch.cat(logits)[model.tensor(row_of_prompt)], Cache(layers=cache_layers)


class _PreallocatedLayer(DynamicLayer):
    """A layer's cache with space for the answers, so a step writes one token and copies nothing."""

    def __init__(self, keys: Tensor, values: Tensor, length: int) -> None:
        super().__init__()
        self.is_initialized = True
        self.device = keys.device
        self._all_keys = keys
        self._all_values = values
        self._resize(len(keys), length)

    def _resize(self, rows: int, length: int) -> None:
        self.keys = self._all_keys[:rows, :, :length]
        self.values = self._all_values[:rows, :, :length]

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self._resize(len(keys), self.keys.shape[2] + 1)
        self.keys[:, :, -1:] = keys
        self.values[:, :, -1:] = values
        return self.keys, self.values

    def batch_select_indices(self, indices: Tensor) -> None:
        moved = torch.nonzero(indices != torch.arange(len(indices), device=indices.device))[:, 0]
        self.keys[moved] = self.keys[indices[moved]]
        self.values[moved] = self.values[indices[moved]]
        self._resize(len(indices), self.keys.shape[2])
