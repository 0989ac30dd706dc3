"""Every training loss, from log-probs or rewards. An answer is a vector with an entry per token."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

DPO_BETA = 0.1
DPO_SFT_SHARE = 0.2  # DPO alone can unlearn stopping.
PPO_CLIP, GAE_LAMBDA = 0.2, 0.95


def sft(log_probs: Tensor) -> Tensor:
    """The mean of -log p(token)."""
    return -log_probs.mean()


def dpo(chosen: Tensor, rejected: Tensor, base_margin: float) -> Tensor:
    """-log σ(β·(log p(chosen) - log p(rejected) - the same under the base model)), plus a little SFT."""
    margin = chosen.sum() - rejected.sum() - base_margin
    return -logsigmoid(DPO_BETA * margin) + DPO_SFT_SHARE * sft(chosen)


def choice(rewards: Tensor, chosen: int) -> Tensor:
    """-log softmax(rewards)[chosen], which for two responses is Bradley and Terry's loss."""
    return -rewards.log_softmax(dim=0)[chosen]


def ppo_policy(log_probs: Tensor, old: Tensor, advantages: Tensor) -> Tensor:
    """The mean of -min(r·A, clip(r, 1 ± ε)·A), where r = p(token) / p_old(token)."""
    ratio = (log_probs - old).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - PPO_CLIP, 1 + PPO_CLIP) * advantages).mean()


def ppo_value(values: Tensor, returns: Tensor) -> Tensor:
    """The mean of ½(V - return)²."""
    return (values - returns).square().mean() / 2


def advantages(rewards: Tensor, values: Tensor) -> Tensor:
    """Generalised advantage estimation with no discount: Aₜ = Σₖ λᵏ·δₜ₊ₖ, where δₜ = rₜ + Vₜ₊₁ - Vₜ."""
    surprises = rewards + torch.cat([values[1:], values.new_zeros(1)]) - values
    steps = torch.arange(len(rewards), device=rewards.device)
    return (GAE_LAMBDA ** (steps - steps[:, None]).clamp(min=0)).triu() @ surprises
