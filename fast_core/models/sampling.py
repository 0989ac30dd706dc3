"""Decode a batch of prompts token by token.

This is a plain loop rather than `generate`: prompts share their prefill, finished rows leave the batch,
and the caller gets control after every token to stream, cancel or serve somebody else. A row's random
draws depend on its seed and its prompt alone, so a sample is the same in whatever batch it is drawn.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from fast_core.data import Decoding, Progress, Report, Sample, content_id, silent
from fast_core.models.language_model import LanguageModel
from fast_core.models.prefill import prefill


def next_tokens(logits: torch.Tensor, written: torch.Tensor, decoding: Decoding, draws: torch.Tensor) -> torch.Tensor:
    """One token a row. `written` holds the tokens of each answer so far, and `draws` a uniform number for each."""
    seen = logits.gather(1, written)
    penalty = decoding.repetition_penalty
    logits = logits.scatter(1, written, torch.where(seen > 0, seen / penalty, seen * penalty))
    if decoding.temperature == 0:
        return logits.argmax(dim=1)
    best, tokens = logits.topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    chances = ((best - best[:, :1]) / decoding.temperature).softmax(dim=1)
    reached = chances.masked_fill(chances.cumsum(dim=1) - chances > decoding.top_p, 0).cumsum(dim=1)
    return tokens.gather(1, torch.searchsorted(reached, draws[:, None] * reached[:, -1:])).squeeze(1)


def row_seeds(prompts: Sequence[list[int]], seed: int) -> list[int]:
    """A seed for each row. A prompt that comes again gets another."""
    seen, seeds = Counter[str](), []
    for prompt in map(str, prompts):
        seen[prompt] += 1
        seeds.append(content_id(seed, prompt, seen[prompt]))
    return seeds


@torch.no_grad()
def steps(
    model: LanguageModel, prompts: Sequence[list[int]], decoding: Decoding, seeds: Sequence[int], adapter: str | None
) -> Iterator[list[list[int]]]:
    """Yield every row's tokens so far after each step. A finished row ends with its stop token."""
    answers: list[list[int]] = [[] for _ in prompts]
    reading = prefill(model, adapter, prompts, decoding.max_tokens)
    try:
        while True:
            next(reading)
            yield answers
    except StopIteration as read:
        logits, cache = read.value

    draws = model.tensor(np.array([np.random.default_rng(s).random(decoding.max_tokens, np.float32) for s in seeds]))
    live, mask = list(range(len(prompts))), model.pad_left(prompts)["attention_mask"]
    written = mask.new_zeros((len(prompts), 0))
    while True:
        tokens = next_tokens(logits.float(), written, decoding, draws[live, written.shape[1]])
        written = torch.cat([written, tokens[:, None]], dim=1)
        for row, token in zip(live, tokens.tolist(), strict=True):
            answers[row].append(token)
        yield answers
        going = [i for i, row in enumerate(live) if answers[row][-1] not in model.stop_ids]
        if not going or written.shape[1] == decoding.max_tokens:
            return
        if len(going) < len(live):
            # The last rows fill the gaps, so that the rest of the cache stays where it is.
            staying = set(going)
            going = [i if i in staying else going.pop() for i in range(len(going))]
            keep = torch.tensor(going, device=model.device)
            cache.batch_select_indices(keep)
            live, mask, written = [live[i] for i in going], mask[keep], written[keep]
        positions = mask.sum(dim=1, keepdim=True)
        mask = torch.cat([mask, torch.ones_like(positions)], dim=1)
        step = {"input_ids": written[:, -1:], "attention_mask": mask, "position_ids": positions}
        logits = model.forward(adapter, **step, cache=cache, use_cache=True).logits[:, -1]


def as_sample(model: LanguageModel, tokens: Sequence[int]) -> Sample:
    return Sample(model.decode(tokens).strip(), bool(tokens) and tokens[-1] in model.stop_ids, len(tokens))


def sample(
    model: LanguageModel,
    prompts: Sequence[list[int]],
    decoding: Decoding,
    seed: int | Sequence[int],
    adapter: str | None = None,
    report: Report = silent,
) -> list[Sample]:
    """One sample for each prompt, in batches of similar length. `seed` may give each row its own."""
    seeds = row_seeds(prompts, seed) if isinstance(seed, int) else seed
    samples: dict[int, Sample] = {}

    def next_batch() -> None:
        waiting = sorted(set(range(len(prompts))) - set(samples), key=lambda i: (-len(prompts[i]), prompts[i]))
        most = max(model.memory_budget.cached_tokens // (len(prompts[waiting[0]]) + decoding.max_tokens), 1)
        batch = np.array_split(waiting, -(-len(waiting) // most))[0].tolist()
        for answers in steps(model, [prompts[i] for i in batch], decoding, [seeds[i] for i in batch], adapter):
            done = len(samples) + len(batch) * max(map(len, answers)) / decoding.max_tokens
            report(Progress("Sampling answers", done, len(prompts)))
        samples.update({i: as_sample(model, tokens) for i, tokens in zip(batch, answers, strict=True)})

    while len(samples) < len(prompts):
        model.memory_budget.attempt(next_batch)
    return [samples[i] for i in range(len(prompts))]
