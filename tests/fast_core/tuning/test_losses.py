"""Every loss against a value worked out by hand."""

from math import log

import pytest
import torch

from fast_core.tuning import training


def logs(*probabilities):
    return torch.tensor(probabilities).log()


def test_sft():
    assert training.sft_loss(logs(0.25, 0.5)).item() == pytest.approx((log(4) + log(2)) / 2)


def test_dpo():
    # The margin is log(1/4) - log(1/16) = log 4. Less the base's -8·log 2 it is 10·log 2,
    # and σ(log 2) = 2/3.
    loss = training.dpo_loss(logs(0.5, 0.5), logs(0.0625), base_margin=-8 * log(2))
    assert loss.item() == pytest.approx(log(3 / 2) + 0.2 * log(2))


def test_choice():
    assert training.choice_loss(logs(1.0, 2.0, 5.0), 1).item() == pytest.approx(log(4))


def test_ppo_clips_only_the_gains():
    # Ratios 1.5, 0.5, 1.5, 0.5 give min(r·A, clip(r)·A) = 1.2·2, 0.5·2, 1.5·-1 and 0.8·-1.
    loss = training.ppo_policy_loss(
        logs(0.6, 0.2, 0.6, 0.2), logs(0.4, 0.4, 0.4, 0.4), torch.tensor([2.0, 2.0, -1.0, -1.0])
    )
    assert loss.item() == pytest.approx(-(2.4 + 1 - 1.5 - 0.8) / 4)


def test_ppo_value():
    assert training.ppo_value_loss(
        torch.tensor([1.0, 0.0]), torch.tensor([4.0, 1.0])
    ).item() == pytest.approx((9 + 1) / 4)


def test_advantages():
    # δ = (0 + 0.2 - 0.5, 0 + 0.4 - 0.2, 1 + 0 - 0.4) = (-0.3, 0.2, 0.6)
    advantages = training.advantages(torch.tensor([0.0, 0.0, 1.0]), torch.tensor([0.5, 0.2, 0.4]))
    assert advantages.tolist() == pytest.approx([-0.3 + 0.95 * 0.77, 0.2 + 0.95 * 0.6, 0.6])
