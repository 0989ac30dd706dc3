"""The one optimiser loop, and training a LoRA adapter on examples that each bring their loss."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from fast_core.data import Progress, Report, Sample, silent
from fast_core.models import packing
from fast_core.models.device import MemoryBudget
from fast_core.models.language_model import LanguageModel

DPO_BETA = 0.1
DPO_SFT_SHARE = 0.2  # DPO alone can unlearn stopping.
PPO_CLIP = 0.2
GAE_LAMBDA = 0.95

Item = TypeVar("Item")
RATE_DECAY = 0.8  # The learning rate falls linearly, by this share over a whole schedule.
MAX_GRADIENT_NORM = 1.0
# Small gradients vanish in fp16 unless the loss is scaled up. A step that overflows is skipped, and
# a run has few, so this starts far below PyTorch's default.
LOSS_SCALE = 1_024.0


def sft_loss(log_probs: Tensor) -> Tensor:
    """The mean of -log p(token)."""
    return -log_probs.mean()


def dpo_loss(chosen: Tensor, rejected: Tensor, base_margin: float) -> Tensor:
    """-log σ(β·(log p(chosen) - log p(rejected) - the base model's margin)), plus some SFT."""
    margin = chosen.sum() - rejected.sum() - base_margin
    return -logsigmoid(DPO_BETA * margin) + DPO_SFT_SHARE * sft_loss(chosen)


def choice_loss(rewards: Tensor, chosen: int) -> Tensor:
    """-log softmax(rewards)[chosen], which for two responses is Bradley and Terry's loss."""
    return -rewards.log_softmax(dim=0)[chosen]


def ppo_policy_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """The mean of -min(r·A, clip(r, 1 ± ε)·A), where r = p(token) / p_old(token)."""
    ratio = (log_probs - old_log_probs).exp()
    clipped = ratio.clamp(1 - PPO_CLIP, 1 + PPO_CLIP)
    return -torch.minimum(ratio * advantages, clipped * advantages).mean()


def ppo_value_loss(values: Tensor, returns: Tensor) -> Tensor:
    """The mean of ½(V - return)²."""
    return (values - returns).square().mean() / 2


def advantages(rewards: Tensor, values: Tensor) -> Tensor:
    """Generalised advantage estimation with no discount.

    Aₜ = Σₖ λᵏ·δₜ₊ₖ, where δₜ = rₜ + Vₜ₊₁ - Vₜ.
    """
    next_values = torch.cat([values[1:], values.new_zeros(1)])
    td_errors = rewards + next_values - values
    steps = torch.arange(len(rewards), device=rewards.device)
    steps_ahead = (steps - steps[:, None]).clamp(min=0)
    return (GAE_LAMBDA**steps_ahead).triu() @ td_errors


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float
    seed: int


@dataclass(frozen=True)
class AnswerOutput:
    """The model's output on one answer, with an entry per token."""

    log_probs: torch.Tensor
    hidden_states: torch.Tensor  # The last layer's, before each token.


def imitation(answer: AnswerOutput) -> torch.Tensor:
    return sft_loss(answer.log_probs)


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    answers: tuple[list[int], ...]
    loss: Callable[..., torch.Tensor] = imitation  # Takes an `AnswerOutput` for each answer.

    @property
    def size(self) -> int:
        """In tokens."""
        return len(self.prompt) + sum(map(len, self.answers))


def answer_tokens(model: LanguageModel, sample: Sample, longest: int) -> list[int]:
    """Encode an answer for training, up to `longest` tokens.

    One that was cut off, by the sampler or here, gets no end token: it must not be trained as if it
    ended there. An empty one always does, as a loss over no tokens is NaN.
    """
    tokens = model.encode(sample.text)
    if not tokens or (sample.finished and len(tokens) <= longest):
        return [*tokens, model.end_of_turn]
    return tokens[:longest]


class Optimiser:
    """AdamW on clipped gradients, at a rate that falls as the schedule goes on."""

    def __init__(self, parameters: Sequence[torch.Tensor], rate: float, fp16: bool) -> None:
        self._parameters = parameters
        self._rate = rate
        self.adamw = torch.optim.AdamW(parameters, lr=rate, weight_decay=0, fused=True)
        self._scaler = torch.GradScaler(parameters[0].device.type, LOSS_SCALE, enabled=fp16)

    def backward(self, loss: torch.Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self, share_done: float) -> None:
        self._scaler.unscale_(self.adamw)
        torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        [group] = self.adamw.param_groups
        group["lr"] = self._rate * (1 - RATE_DECAY * share_done)
        self._scaler.step(self.adamw)
        self._scaler.update()


def optimise(
    parameters: Sequence[torch.Tensor],
    items: Sequence[Item],
    batch_losses: Callable[[Sequence[Item]], Iterator[torch.Tensor]],
    schedule: Schedule,
    memory_budget: MemoryBudget,
    report: Report,
    fp16: bool = False,
) -> None:
    """Run AdamW over shuffled batches of items.

    `batch_losses` yields a batch's summed loss in as many terms as memory calls for.
    """
    optimiser = Optimiser(parameters, schedule.rate, fp16)
    shuffler = random.Random(schedule.seed)
    total = schedule.epochs * len(items)
    done = 0

    def compute_gradient(batch: Sequence[Item], progress: Progress) -> None:
        optimiser.adamw.zero_grad()
        report(progress)
        for loss in batch_losses(batch):
            optimiser.backward(loss / len(batch))
            report(progress)  # Only between backward passes: urgent work may switch the adapter.

    for _ in range(schedule.epochs):
        order = shuffler.sample(items, len(items))
        for start in range(0, len(order), schedule.batch_size):
            batch = order[start : start + schedule.batch_size]
            progress = Progress("Training", done, total)
            memory_budget.attempt(partial(compute_gradient, batch, progress))
            optimiser.step(share_done=done / total)
            done += len(batch)
    optimiser.adamw.zero_grad()


def train(
    model: LanguageModel,
    adapter: str,
    examples: Sequence[Example],
    schedule: Schedule,
    report: Report,
    extra_parameters: Sequence[torch.nn.Parameter] = (),
) -> None:
    """Train the adapter in place, and any extra parameters that the losses use."""

    def batch_losses(batch: Sequence[Example]) -> Iterator[torch.Tensor]:
        for group in _groups(batch, model.memory_budget.trained_tokens):
            outputs = forward(model, adapter, group)
            terms = [
                example.loss(*answers) for example, answers in zip(group, outputs, strict=True)
            ]
            yield torch.stack(terms).sum()

    parameters = [*model.adapter_parameters(adapter), *extra_parameters]
    optimise(parameters, examples, batch_losses, schedule, model.memory_budget, report, model.fp16)


def evaluate(
    model: LanguageModel, adapter: str | None, examples: Sequence[Example], report: Report = silent
) -> list[list[AnswerOutput]]:
    """`forward` with no gradient, on any number of examples. No adapter means the base model."""
    outputs: list[list[AnswerOutput]] = []
    for group in _groups(examples, model.memory_budget.pass_tokens):
        report(Progress("Reading answers", len(outputs), len(examples)))
        with torch.no_grad():
            outputs += model.memory_budget.attempt(partial(forward, model, adapter, group))
    return outputs


def forward(
    model: LanguageModel, adapter: str | None, examples: Sequence[Example]
) -> list[list[AnswerOutput]]:
    """Compute the output on each answer of each example, reading them all as one prefix tree."""
    answers = []
    sequences = []
    for example in examples:
        for answer in example.answers:
            answers.append(answer)
            sequences.append(example.prompt + answer[:-1])
    tree = packing.Tree.of(sequences, model.shares_prefixes)

    # Every answer token in a row, and for each the node before it, whose logits predict it.
    targets = np.concatenate(answers)
    predictors = np.concatenate(
        [path[-len(answer) :] for path, answer in zip(tree.paths, answers, strict=True)]
    )

    target_indices = []
    log_probs = []
    hidden_states = []
    for forward_pass in packing.passes(model, adapter, tree, predictors, output_hidden_states=True):
        nodes = forward_pass.nodes
        indices = np.flatnonzero((predictors >= nodes[0]) & (predictors <= nodes[-1]))
        rows = np.searchsorted(nodes[forward_pass.wanted], predictors[indices])
        all_log_probs = forward_pass.logits.float().log_softmax(dim=1)
        last_layer = forward_pass.output.hidden_states[-1]
        target_indices.append(indices)
        log_probs.append(all_log_probs[model.tensor(rows), model.tensor(targets[indices])])
        hidden_states.append(last_layer[0, model.tensor(forward_pass.wanted[rows])].detach())

    # The passes went in the tree's order. Put the tokens back in the answers' order.
    order = model.tensor(np.argsort(np.concatenate(target_indices)))
    lengths = [len(answer) for answer in answers]
    outputs = map(
        AnswerOutput,
        torch.cat(log_probs)[order].split(lengths),
        torch.cat(hidden_states)[order].split(lengths),
    )
    return [[next(outputs) for _ in example.answers] for example in examples]


def _groups(examples: Sequence[Example], most_tokens: int) -> list[list[Example]]:
    """Split examples, in order, into groups of at most so many tokens. A larger one goes alone."""
    groups: list[list[Example]] = []
    group_tokens = 0
    for example in examples:
        if not groups or group_tokens + example.size > most_tokens:
            groups.append([])
            group_tokens = 0
        groups[-1].append(example)
        group_tokens += example.size
    return groups
