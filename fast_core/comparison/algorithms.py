"""What online DPO and PPO learn from a round's ranked samples. The loop around them is RFT's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from fast_core.data import Report
from fast_core.models.language_model import LanguageModel
from fast_core.tuning import training
from fast_core.tuning.rft import RFT, Algorithm, Candidates
from fast_core.tuning.training import AnswerOutput, Example

KL_PRICE = 0.05  # What a token pays for each nat of drift from the base model.
VALUE_SHARE = 0.1  # The weight of the critic's loss.


def rft(model: LanguageModel, adapter: str) -> Algorithm:
    return RFT


def with_dpo_loss(model: LanguageModel, pairs: Sequence[Example], report: Report) -> list[Example]:
    """Give DPO's loss to examples of a better and a worse answer, against the base model."""

    def loss(better: AnswerOutput, worse: AnswerOutput, *, base_margin: float) -> Tensor:
        return training.dpo_loss(better.log_probs, worse.log_probs, base_margin)

    examples = []
    base_outputs = training.evaluate(model, None, pairs, report)
    for pair, (better, worse) in zip(pairs, base_outputs, strict=True):
        base_margin = (better.log_probs.sum() - worse.log_probs.sum()).item()
        examples.append(replace(pair, loss=partial(loss, base_margin=base_margin)))
    return examples


def online_dpo(model: LanguageModel, adapter: str) -> Algorithm:
    """DPO on each prompt's best and worst candidate."""

    def make_examples(rankings: Sequence[Candidates], report: Report) -> list[Example]:
        pairs = []
        for candidates in rankings:
            best = candidates.answers[0]
            worst = candidates.answers[-1]
            if best != worst:
                pairs.append(Example(candidates.prompt, (best, worst)))
        return with_dpo_loss(model, pairs, report)

    return Algorithm(make_examples)


def ppo(model: LanguageModel, adapter: str) -> Algorithm:
    """PPO on every sample. The critic is a linear head on the policy's last hidden state."""
    width = model.network.get_output_embeddings().in_features
    critic = torch.nn.Linear(width, 1, device=model.device)
    for parameter in critic.parameters():
        torch.nn.init.zeros_(parameter)

    def values(answer: AnswerOutput) -> Tensor:
        return critic(torch.nn.functional.layer_norm(answer.hidden_states.float(), [width]))[:, 0]

    def loss(
        answer: AnswerOutput, *, old_log_probs: Tensor, advantages: Tensor, returns: Tensor
    ) -> Tensor:
        policy_loss = training.ppo_policy_loss(answer.log_probs, old_log_probs, advantages)
        return policy_loss + VALUE_SHARE * training.ppo_value_loss(values(answer), returns)

    @torch.no_grad()
    def make_examples(rankings: Sequence[Candidates], report: Report) -> list[Example]:
        episodes = []
        for candidates in rankings:
            episodes += [Example(candidates.prompt, (answer,)) for answer in candidates.answers]
        base_outputs = [output for [output] in training.evaluate(model, None, episodes, report)]
        old_outputs = [output for [output] in training.evaluate(model, adapter, episodes, report)]

        episode_advantages = []
        final_rewards = _standardised_rewards(rankings)
        for old, base, final_reward in zip(old_outputs, base_outputs, final_rewards, strict=True):
            token_rewards = -KL_PRICE * (old.log_probs - base.log_probs)
            token_rewards[-1] += final_reward
            episode_advantages.append(training.advantages(token_rewards, values(old)))
        deviation, mean = torch.std_mean(torch.cat(episode_advantages), correction=0)

        examples = []
        for episode, old, advantages in zip(episodes, old_outputs, episode_advantages, strict=True):
            episode_loss = partial(
                loss,
                old_log_probs=old.log_probs,
                advantages=(advantages - mean) / (deviation + 1e-6),
                returns=advantages + values(old),
            )
            examples.append(replace(episode, loss=episode_loss))
        return examples

    return Algorithm(make_examples, on_policy=True, extra_parameters=tuple(critic.parameters()))


def _standardised_rewards(rankings: Sequence[Candidates]) -> list[float]:
    """Every candidate's reward less its prompt's mean, scaled to a standard deviation of one.

    Only differences between answers to one prompt mean anything under either reward.
    """
    differences = []
    for candidates in rankings:
        differences += list(candidates.rewards - candidates.rewards.mean())
    centred = torch.tensor(differences)
    return (centred / (centred.std(correction=0) + 1e-6)).tolist()
