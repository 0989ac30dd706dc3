"""Training by each baseline moves the model the way that its loss says."""

import numpy as np
import pytest
import torch

from fast_core.comparison import algorithms
from fast_core.data import ask, silent
from fast_core.tuning import training
from fast_core.tuning.rft import Candidates


@pytest.mark.parametrize("make_algorithm", [algorithms.online_dpo, algorithms.ppo])
@pytest.mark.parametrize(
    "texts", [("No, thanks.", "Yes, please."), ("Yes, please.", "No, thanks.")]
)
def test_the_better_answer_gains_on_the_worse(toy_model, make_algorithm, texts):
    prompt = toy_model.encode_prompt(ask("Tea?"))
    answers = [toy_model.encode(text) for text in texts]
    pair = training.Example(prompt, tuple(answers))
    with toy_model.fresh_adapter(rank=4, seed=0) as adapter:

        def log_probs():
            [outputs] = training.evaluate(toy_model, adapter, [pair])
            return [output.log_probs.sum() for output in outputs]

        better_before, worse_before = log_probs()
        algorithm = make_algorithm(toy_model, adapter)
        candidates = Candidates(prompt, answers, rewards=np.array([1.0, -1.0]))
        examples = algorithm.make_examples([candidates], silent)
        schedule = training.Schedule(epochs=4, batch_size=2, rate=5e-3, seed=0)
        training.train(toy_model, adapter, examples, schedule, silent, algorithm.extra_parameters)
        better, worse = log_probs()

    assert better > better_before + 0.5
    assert worse < worse_before - 0.5
    if make_algorithm is algorithms.ppo:
        critic_weights, _ = algorithm.extra_parameters
        assert torch.any(critic_weights != 0)


def test_online_dpo_learns_nothing_from_candidates_that_are_all_the_same(toy_model):
    same = Candidates([1, 2], [[3], [3]], rewards=np.zeros(2))
    assert algorithms.online_dpo(toy_model, "").make_examples([same], silent) == []
