"""What online DPO and PPO learn from a round's ranked samples. The loop around them is RFT's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from fast_core.data import Report
from fast_core.models.language_model import LanguageModel
from fast_core.tuning import losses, training
from fast_core.tuning.rft import RFT, Algorithm, Pool
from fast_core.tuning.training import Example, Reading

KL_PRICE, VALUE_SHARE = 0.05, 0.1


def rft(model: LanguageModel, adapter: str) -> Algorithm:
    return RFT


def with_dpo_loss(model: LanguageModel, pairs: Sequence[Example], report: Report) -> list[Example]:
    """Each example's answers are a better and a worse one. The reference is the base model."""

    def loss(base_margin: float, better: Reading, worse: Reading) -> torch.Tensor:
        return losses.dpo(better.log_chances, worse.log_chances, base_margin)

    return [
        replace(pair, loss=partial(loss, (better.log_chances.sum() - worse.log_chances.sum()).item()))
        for pair, (better, worse) in zip(pairs, training.read(model, None, pairs, report), strict=True)
    ]


def online_dpo(model: LanguageModel, adapter: str) -> Algorithm:
    def teach(pools: Sequence[Pool], report: Report) -> list[Example]:
        pairs = [Example(p.prompt, (p.answers[0], p.answers[-1])) for p in pools if p.answers[0] != p.answers[-1]]
        return with_dpo_loss(model, pairs, report)

    return Algorithm(teach)


def ppo(model: LanguageModel, adapter: str) -> Algorithm:
    """The critic is a linear head on the policy's last hidden state. A token pays for its drift from the base."""
    critic = torch.nn.Linear(model.network.get_output_embeddings().in_features, 1, device=model.device)
    for value in critic.parameters():
        torch.nn.init.zeros_(value)

    def values(answer: Reading) -> torch.Tensor:
        return critic(torch.nn.functional.layer_norm(answer.states.float(), [critic.in_features]))[:, 0]

    def loss(old: torch.Tensor, advantages: torch.Tensor, returns: torch.Tensor, answer: Reading) -> torch.Tensor:
        policy = losses.ppo_policy(answer.log_chances, old, advantages)
        return policy + VALUE_SHARE * losses.ppo_value(values(answer), returns)

    @torch.no_grad()
    def teach(pools: Sequence[Pool], report: Report) -> list[Example]:
        episodes = [Example(pool.prompt, (answer,)) for pool in pools for answer in pool.answers]
        # Only differences between answers to one prompt mean anything under either reward.
        centred = torch.tensor([value for pool in pools for value in pool.rewards - pool.rewards.mean()])
        final = (centred / (centred.std(correction=0) + 1e-6)).tolist()
        bases = [answer.log_chances for [answer] in training.read(model, None, episodes, report)]
        olds = training.read(model, adapter, episodes, report)
        found = []
        for [old], base, last in zip(olds, bases, final, strict=True):
            rewards = -KL_PRICE * (old.log_chances - base)
            rewards[-1] += last
            found.append(losses.advantages(rewards, values(old)))
        deviation, mean = torch.std_mean(torch.cat(found), correction=0)
        return [
            replace(episode, loss=partial(loss, old.log_chances, (own - mean) / (deviation + 1e-6), own + values(old)))
            for episode, [old], own in zip(episodes, olds, found, strict=True)
        ]

    return Algorithm(teach, on_policy=True, parameters=tuple(critic.parameters()))
