"""Sample answers to a batch of prompts: prefill the key-value cache, then decode token by token.

This is a plain loop rather than `generate`: finished rows leave the batch, and the caller gets
control after every token to stream, cancel or serve somebody else. A row's random draws depend on
its seed and its prompt alone, so a sample is the same in whatever batch it is drawn, unless
rounding tips a token.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from fast_core.data import Decoding, Progress, Report, Sample, content_id, silent
from fast_core.models.adapters import LowRank, Mixture
from fast_core.models.language_model import LanguageModel

Answers = list[list[int]]  # Each row's tokens so far.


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
    weights = model.copy_adapter(adapter) if adapter else None
    samples: dict[int, Sample] = {}

    def sample_next_batch() -> None:
        waiting = longest_first[len(samples) :]
        row_tokens = len(prompts[waiting[0]]) + decoding.max_tokens
        most_rows = max(model.memory_budget.cached_tokens // row_tokens, 1)
        batches_left = math.ceil(len(waiting) / most_rows)
        batch = waiting[: math.ceil(len(waiting) / batches_left)]
        batch_prompts = [prompts[row] for row in batch]
        batch_seeds = [seeds[row] for row in batch]
        for answers in steps(model, batch_prompts, decoding, batch_seeds, [weights] * len(batch)):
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
    adapters: Sequence[LowRank | None],
) -> Iterator[Answers]:
    """Yield every row's tokens so far after each pass. A finished row ends with its stop token."""
    answers: Answers = [[] for _ in prompts]
    decoder = Decoder(model, prompts, adapters)

    shape = (2, decoding.max_tokens)
    # `draws`, `written` and the decoder have a row for each of the prompts in `live`.
    live = list(range(len(prompts)))
    uniforms = [np.random.default_rng(seed).random(shape, np.float32) for seed in seeds]
    draws = model.tensor(np.array(uniforms))
    written = model.tensor(np.zeros((len(prompts), 0), np.int64))
    logits = decoder.read_prompts()
    for step in range(decoding.max_tokens):
        tokens = next_tokens(logits.float(), written, decoding, draws[:, :, step])
        written = torch.cat([written, tokens[:, None]], dim=1)
        for row, token in zip(live, tokens.tolist(), strict=True):
            answers[row].append(token)
        yield answers

        unfinished = [i for i, row in enumerate(live) if answers[row][-1] not in model.stop_ids]
        if not unfinished or step + 1 == decoding.max_tokens:
            return
        if len(unfinished) < len(live):
            live = [live[i] for i in unfinished]
            draws = draws[unfinished]
            written = written[unfinished]
            decoder.keep(unfinished)
        logits = decoder.step(written[:, -1])


def next_tokens(logits: Tensor, written: Tensor, decoding: Decoding, draws: Tensor) -> Tensor:
    """Pick each row's next token, given its answer so far and two uniform random numbers."""
    if (penalty := decoding.repetition_penalty) != 1:
        repeated = logits.gather(1, written)
        penalised = torch.where(repeated > 0, repeated / penalty, repeated * penalty)
        logits = logits.scatter(1, written, penalised)
    if decoding.temperature == 0:
        return logits.argmax(dim=1)
    if decoding.top_k:
        return _from_sorted(logits, decoding, draws[:, 0])

    # Draw from the whole vocabulary, and sort only the rows whose token fell outside the top p.
    # That is four times as fast as sorting all, on the 32 rows of a small model's logits.
    # A token inside comes with probability q + (1 - P)·q/P = q/P, just as if all were sorted.
    probabilities = _probabilities(logits, decoding.temperature)
    tokens = _draw(probabilities, draws[:, 0])
    likelier = probabilities.where(probabilities > probabilities.gather(1, tokens), 0).sum(dim=1)
    [outside] = (likelier > decoding.top_p).nonzero(as_tuple=True)
    if len(outside):
        tokens[outside, 0] = _from_sorted(logits[outside], decoding, draws[outside, 1])
    return tokens[:, 0]


def _from_sorted(logits: Tensor, decoding: Decoding, draws: Tensor) -> Tensor:
    vocabulary = logits.shape[1]
    top_logits, top_tokens = logits.topk(min(decoding.top_k or vocabulary, vocabulary))
    probabilities = _probabilities(top_logits, decoding.temperature)
    past_top_p = probabilities.cumsum(dim=1) - probabilities > decoding.top_p
    return top_tokens.gather(1, _draw(probabilities.masked_fill(past_top_p, 0), draws))[:, 0]


def _probabilities(logits: Tensor, temperature: float) -> Tensor:
    # Without the subtraction, a temperature near zero overflows.
    return ((logits - logits.amax(dim=1, keepdim=True)) / temperature).softmax(dim=1)


def _draw(weights: Tensor, draws: Tensor) -> Tensor:
    """A column for each row, in proportion to its weight."""
    cumulative = weights.cumsum(dim=1)
    return torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:])
