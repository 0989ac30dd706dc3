"""Supervised fine-tuning of one LoRA adapter: a plain loop over (prompt, answer) examples."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from fast_core.data import Progress, Report
from fast_core.language_model import LanguageModel

# A pass takes as many examples as fit, and at least one. A CPU gains nothing from more, and pays for padding.
TOKENS_PER_PASS = {"cpu": 0, "mps": 0, "cuda": 768}


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    answer: list[int]  # Ends with the end-of-turn token only if the answer really ended.


def answer_loss(logits: torch.Tensor, ids: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Σ over rows of the mean -log p(token) across each row's last `length` tokens.

    `logits[:, t]` predicts `ids[:, t]`.
    """
    losses = torch.nn.functional.cross_entropy(logits.float().flatten(0, 1), ids.flatten(), reduction="none")
    counted = torch.arange(ids.shape[1], device=ids.device) >= ids.shape[1] - lengths[:, None]
    return ((losses.view_as(ids) * counted).sum(dim=1) / lengths).sum()


def train(
    model: LanguageModel,
    adapter: str,
    examples: Sequence[Example],
    *,
    epochs: int,
    batch_size: int,
    rate: float,
    seed: int,
    report: Report,
) -> float:
    """Train in place, and return the last epoch's mean loss."""
    parameters = model.adapter_parameters(adapter)
    optimiser = torch.optim.AdamW(parameters, lr=rate, weight_decay=0)
    longest = max(len(example.prompt) + len(example.answer) for example in examples)
    shuffler, per_pass = random.Random(seed), max(TOKENS_PER_PASS[model.device] // longest, 1)
    done, total = 0, epochs * len(examples)
    for _ in range(epochs):
        order, epoch_loss = shuffler.sample(examples, len(examples)), 0.0
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            optimiser.param_groups[0]["lr"] = rate * (1 - 0.8 * done / total)
            for offset in range(0, len(batch), per_pass):
                report(Progress("Training", done + offset, total))
                loss = _loss(model, adapter, batch[offset : offset + per_pass])
                (loss / len(batch)).backward()
                epoch_loss += loss.item()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            done += len(batch)
    return epoch_loss / len(examples)


def _loss(model: LanguageModel, adapter: str, examples: Sequence[Example]) -> torch.Tensor:
    inputs = model.pad_left([example.prompt + example.answer for example in examples])
    lengths = [len(example.answer) for example in examples]
    logits = model.forward(adapter, **inputs, use_cache=False, logits_to_keep=max(lengths) + 1).logits
    ids = inputs["input_ids"][:, -max(lengths) :]
    return answer_loss(logits[:, :-1], ids, torch.tensor(lengths, device=model.device))
