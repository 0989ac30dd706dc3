"""One step of each baseline moves the model the way that its loss says."""

import numpy as np
import pytest
import torch

from fast_core.data import Response, ask, silent
from fast_core.evaluation.comparison import algorithms, generators, plans, predictors
from fast_core.evaluation.comparison.cases import Pick, Setting
from fast_core.evaluation.comparison.tuned_reward import TunedReward
from fast_core.tuning import training
from fast_core.tuning.rft import Pool


def test_every_named_method_exists():
    assert (list(predictors.PREDICTORS), list(generators.GENERATORS)) == (
        list(plans.PREDICTORS),
        list(plans.GENERATORS),
    )


@pytest.mark.parametrize("make", [algorithms.online_dpo, algorithms.ppo])
def test_the_better_answer_gains_on_the_worse(model, make):
    prompt, answers = model.encode_prompt(ask("Tea?")), [model.encode("No, thanks."), model.encode("Yes, please.")]
    with model.fresh_adapter(4, 0) as adapter:

        def margin():
            [[better, worse]] = training.read(model, adapter, [training.Example(prompt, tuple(answers))])
            return better.log_chances.sum() - worse.log_chances.sum()

        before, algorithm = margin(), make(model, adapter)
        examples = algorithm.teach([Pool(prompt, answers, np.array([1.0, -1.0]))], silent)
        training.train(model, adapter, examples, training.Schedule(2, 2, 1e-3, 0), silent, algorithm.parameters)
        assert margin() > before + 1
        assert all(torch.any(value != 0) for value in algorithm.parameters)


@pytest.mark.parametrize("lora", [False, True])
def test_a_tuned_reward_model_learns_a_taste(models, embedder, lora):
    models.embed(embedder, [""], silent)
    things = ("door", "guard", "wolf", "gate", "troll")
    picks = [Pick(ask(f"A {t}."), (f"I flee from the {t}.", f"I attack the {t}."), 1) for t in things[:4]]
    setting = Setting("", embedder, plans.PLANS["quick"].effort, 0)
    reward = TunedReward(setting, picks, lora, models.machine.device, silent)
    flee, attack = reward.rate([Response(ask("A troll."), text) for text in ("I run away.", "I strike it.")], models)
    assert attack > flee
    assert (reward.parameters < 1e6) == lora
