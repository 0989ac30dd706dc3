"""Every training loss, from log-probs or rewards. An answer has an entry per token."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

DPO_BETA = 0.1
DPO_SFT_SHARE = 0.2  # DPO alone can unlearn stopping.
PPO_CLIP = 0.2
GAE_LAMBDA = 0.95


def sft(log_probs: Tensor) -> Tensor:
    """The mean of -log p(token)."""
    return -log_probs.mean()


def dpo(chosen: Tensor, rejected: Tensor, base_margin: float) -> Tensor:
    """-log σ(β·(log p(chosen) - log p(rejected) - the base model's margin)), plus some SFT."""
    margin = chosen.sum() - rejected.sum() - base_margin
    return -logsigmoid(DPO_BETA * margin) + DPO_SFT_SHARE * sft(chosen)


def choice(rewards: Tensor, chosen: int) -> Tensor:
    """-log softmax(rewards)[chosen], which for two responses is Bradley and Terry's loss."""
    return -rewards.log_softmax(dim=0)[chosen]


def ppo_policy(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """The mean of -min(r·A, clip(r, 1 ± ε)·A), where r = p(token) / p_old(token)."""
    ratio = (log_probs - old_log_probs).exp()
    clipped = ratio.clamp(1 - PPO_CLIP, 1 + PPO_CLIP)
    return -torch.minimum(ratio * advantages, clipped * advantages).mean()


def ppo_value(values: Tensor, returns: Tensor) -> Tensor:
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
