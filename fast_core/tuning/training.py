"""The one training loop, and training a LoRA adapter with it on examples that each bring their loss."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from fast_core.data import Progress, Report, Sample, silent
from fast_core.models import packing
from fast_core.models.language_model import LanguageModel
from fast_core.models.memory import Room
from fast_core.tuning import losses

Item = TypeVar("Item")


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float
    seed: int


@dataclass(frozen=True)
class Reading:
    """One answer as the model sees it, with an entry per token."""

    log_chances: torch.Tensor
    states: torch.Tensor  # The last hidden state before each token.


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    answers: tuple[list[int], ...]
    loss: Callable[..., torch.Tensor] = lambda answer: losses.sft(answer.log_chances)  # Of a reading per answer.

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(map(len, self.answers))


def answer_tokens(model: LanguageModel, sample: Sample, longest: int) -> list[int]:
    """An answer that was cut off, by the sampler or here, is not taught as if it ended there."""
    answer = model.encode(sample.text)
    ends = not answer or (sample.finished and len(answer) <= longest)
    return answer[:longest] + [model.end_of_turn] * ends


def descend(
    parameters: Sequence[torch.Tensor],
    items: Sequence[Item],
    losses_of: Callable[[Sequence[Item]], Iterator[torch.Tensor]],
    schedule: Schedule,
    room: Room,
    report: Report,
) -> None:
    """AdamW over shuffled batches. `losses_of` yields a batch's summed loss in as many parts as it likes."""
    optimiser = torch.optim.AdamW(parameters, lr=schedule.rate, weight_decay=0, fused=True)
    shuffler, done, total = random.Random(schedule.seed), 0, schedule.epochs * len(items)

    def gradient(batch: Sequence[Item], progress: Progress) -> None:
        optimiser.zero_grad()
        report(progress)
        for loss in losses_of(batch):
            (loss / len(batch)).backward()
            report(progress)  # Only between backward passes: urgent work may switch the adapter.

    for _ in range(schedule.epochs):
        order = shuffler.sample(items, len(items))
        for start in range(0, len(order), schedule.batch_size):
            batch = order[start : start + schedule.batch_size]
            room.attempt(partial(gradient, batch, Progress("Training", done, total)))
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.param_groups[0]["lr"] = schedule.rate * (1 - 0.8 * done / total)
            optimiser.step()
            done += len(batch)
    optimiser.zero_grad()


def train(
    model: LanguageModel,
    adapter: str,
    examples: Sequence[Example],
    schedule: Schedule,
    report: Report,
    also: Sequence[torch.nn.Parameter] = (),
) -> None:
    def losses_of(batch: Sequence[Example]) -> Iterator[torch.Tensor]:
        for group in _groups(batch, model.room.trained_tokens):
            readings = _read(model, adapter, group)
            yield torch.stack([example.loss(*own) for example, own in zip(group, readings, strict=True)]).sum()

    descend([*model.adapter_parameters(adapter), *also], examples, losses_of, schedule, model.room, report)


def read(
    model: LanguageModel, adapter: str | None, examples: Sequence[Example], report: Report = silent
) -> list[list[Reading]]:
    """Each example's answers under an adapter or the base model, with no gradient."""
    readings: list[list[Reading]] = []
    for group in _groups(examples, model.room.pass_tokens):
        report(Progress("Reading answers", len(readings), len(examples)))
        with torch.no_grad():
            readings += model.room.attempt(partial(_read, model, adapter, group))
    return readings


def _groups(examples: Sequence[Example], tokens: int) -> list[list[Example]]:
    groups: list[list[Example]] = [[]]
    for example in examples:
        if groups[-1] and sum(held.size for held in groups[-1]) + example.size > tokens:
            groups.append([])
        groups[-1].append(example)
    return groups if examples else []


def _read(model: LanguageModel, adapter: str | None, examples: Sequence[Example]) -> list[list[Reading]]:
    pairs = [(example.prompt, answer) for example in examples for answer in example.answers]
    tree = packing.Tree.of([prompt + answer[:-1] for prompt, answer in pairs], model.shares_prefixes)
    # The logits at a node predict the token after it.
    before = np.concatenate([path[-len(answer) :] for path, (_, answer) in zip(tree.paths, pairs, strict=True)])
    tokens = np.concatenate([answer for _, answer in pairs])
    places, log_chances, states = [], [], []
    for part in packing.passes(model, adapter, tree, before, output_hidden_states=True):
        here = np.flatnonzero((before >= part.nodes[0]) & (before <= part.nodes[-1]))
        rows = np.searchsorted(part.nodes[part.wanted], before[here])
        places.append(here)
        log_chances.append(part.logits.float().log_softmax(dim=1)[model.tensor(rows), model.tensor(tokens[here])])
        states.append(part.output.hidden_states[-1][0, model.tensor(part.wanted[rows])].detach())
    order, sizes = model.tensor(np.argsort(np.concatenate(places))), [len(answer) for _, answer in pairs]
    readings = map(Reading, torch.cat(log_chances)[order].split(sizes), torch.cat(states)[order].split(sizes))
    return [[next(readings) for _ in example.answers] for example in examples]
