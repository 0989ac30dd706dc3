"""Decode a batch of prompts token by token.

This is a plain loop rather than `generate`: finished rows leave the batch, each call has its own
random state, and the caller gets control after every token to stream, cancel or serve somebody else.
"""

from collections.abc import Iterator, Sequence

import torch
from transformers import DynamicCache

from fast_core.data import Decoding, Progress, Report, Sample, silent
from fast_core.language_model import LanguageModel

# Prompt and answer tokens in one batch, which bounds the key-value cache.
BATCH_TOKENS = {"cpu": 9_000, "mps": 9_000, "cuda": 24_000}
PREFILL_TOKENS = 1_024  # Read between two chances to interrupt.


def next_tokens(
    logits: torch.Tensor, written: torch.Tensor, decoding: Decoding, generator: torch.Generator
) -> torch.Tensor:
    """Draw one token a row. `written` holds the tokens of each answer so far."""
    seen = logits.gather(1, written)
    penalty = decoding.repetition_penalty
    logits = logits.scatter(1, written, torch.where(seen > 0, seen / penalty, seen * penalty))
    if decoding.temperature == 0:
        return logits.argmax(dim=1)
    best, tokens = logits.topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    chances = (best / decoding.temperature).softmax(dim=1)
    chances = chances.masked_fill(chances.cumsum(dim=1) - chances >= decoding.top_p, 0)
    return tokens.gather(1, torch.multinomial(chances, 1, generator=generator)).squeeze(1)


@torch.no_grad()
def steps(
    model: LanguageModel, prompts: Sequence[Sequence[int]], decoding: Decoding, seed: int, adapter: str | None
) -> Iterator[list[list[int]]]:
    """Yield every row's tokens so far after each step. A finished row ends with its stop token."""
    generator = torch.Generator(model.device).manual_seed(seed)
    answers: list[list[int]] = [[] for _ in prompts]
    inputs, cache = model.pad_left(prompts), DynamicCache(config=model.network.config)
    mask, stride = inputs["attention_mask"], max(PREFILL_TOKENS // len(prompts), 16)
    for start in range(0, mask.shape[1], stride):
        part = {name: inputs[name][:, start : start + stride] for name in ("input_ids", "position_ids")}
        part["attention_mask"] = mask[:, : start + stride]
        output = model.forward(adapter, **part, cache=cache, use_cache=True, logits_to_keep=1)
        yield answers

    live = list(range(len(prompts)))
    written = mask.new_zeros((len(prompts), 0))
    while True:
        tokens = next_tokens(output.logits[:, -1].float(), written, decoding, generator)
        written = torch.cat([written, tokens[:, None]], dim=1)
        for row, token in zip(live, tokens.tolist(), strict=True):
            answers[row].append(token)
        yield answers
        going = [i for i, row in enumerate(live) if answers[row][-1] not in model.stop_ids]
        if not going or written.shape[1] == decoding.max_tokens:
            return
        if len(going) < len(live):
            keep = torch.tensor(going, device=model.device)
            cache.batch_select_indices(keep)
            live, mask, written = [live[i] for i in going], mask[keep], written[keep]
        positions = mask.sum(dim=1, keepdim=True)
        mask = torch.cat([mask, torch.ones_like(positions)], dim=1)
        step = {"input_ids": written[:, -1:], "attention_mask": mask, "position_ids": positions}
        output = model.forward(adapter, **step, cache=cache, use_cache=True)


def as_sample(model: LanguageModel, tokens: Sequence[int]) -> Sample:
    return Sample(model.decode(tokens).strip(), bool(tokens) and tokens[-1] in model.stop_ids)


def sample(
    model: LanguageModel,
    prompts: Sequence[Sequence[int]],
    decoding: Decoding,
    seed: int,
    adapter: str | None = None,
    report: Report = silent,
) -> list[Sample]:
    """One sample for each prompt, in batches of similar length."""
    waiting = sorted(range(len(prompts)), key=lambda i: -len(prompts[i]))
    samples: dict[int, Sample] = {}
    while waiting:
        size = max(BATCH_TOKENS[model.device] // (len(prompts[waiting[0]]) + decoding.max_tokens), 1)
        batch, waiting = waiting[:size], waiting[size:]
        for answers in steps(model, [prompts[i] for i in batch], decoding, seed + len(samples), adapter):
            done = len(samples) + len(batch) * max(map(len, answers)) / decoding.max_tokens
            report(Progress("Sampling answers", done, len(prompts)))
        samples |= {i: as_sample(model, tokens) for i, tokens in zip(batch, answers, strict=True)}
    return [samples[i] for i in range(len(prompts))]
