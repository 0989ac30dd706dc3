"""Reading shared prefixes once must give what separate passes give. These run on the GPU where there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import MistralConfig, Qwen3Config

from benchmarks import random_models
from fast_core.data import Decoding, Response, ask, silent
from fast_core.errors import StudioError
from fast_core.features import catalogue
from fast_core.models import memory, packing, sampling
from fast_core.models.language_model import LanguageModel
from fast_core.scoring import judge, rating
from fast_core.tuning import training

PROMPTS = [ask(text) for text in ("Why?", "Why is the sky blue by day and red at sunset?", "Why?", "How so?")]


@pytest.fixture(scope="module", params=[(Qwen3Config, {}), (MistralConfig, {"sliding_window": 32})])
def tiny(request, models, tmp_path_factory):
    """Random weights: one model that can share prefixes, and one whose windowed attention cannot."""
    kind, more = request.param
    name, _ = random_models.write(tmp_path_factory.mktemp("tiny"), random_models.TOY | more, kind)
    loaded = LanguageModel(name, replace(models.machine, dtype="float32"))
    assert loaded.shares_prefixes == (kind is Qwen3Config)
    return loaded


@pytest.fixture
def cramped(tiny, monkeypatch):
    """Its passes are so short that every text spans several."""
    monkeypatch.setitem(memory.PASS_TOKENS, tiny.device, 16)
    return tiny


def alone(model, ids, adapter=None):
    return model.forward(adapter, input_ids=torch.tensor([ids], device=model.device)).logits[0].float()


def test_a_tree_holds_each_shared_start_once():
    tree = packing.Tree.of([[1, 2, 4], [5], [1, 2, 3], [1, 2], [1, 2, 3]])
    assert (tree.tokens.tolist(), tree.depth.tolist()) == ([1, 2, 3, 4, 5], [0, 1, 2, 2, 0])
    assert tree.end.tolist() == [4, 4, 3, 4, 5]
    assert [path.tolist() for path in tree.paths] == [[0, 1, 3], [4], [0, 1, 2], [0, 1], [0, 1, 2]]


def judged_one_by_one(model, features, responses):
    opening, digits = judge.digit_tokens(model, "Rating", 5)
    texts = [rating.request(r.prompt[0].content, r.text, feature) for r in responses for feature in features]
    mass = [alone(model, model.encode_prompt(ask(text), opening))[-1].softmax(0)[digits].tolist() for text in texts]
    return rating.expected_rating(np.array(mass)).reshape(len(responses), -1)


def test_the_judge_gives_the_scores_of_one_prompt_for_each_response_and_feature(cramped):
    features = catalogue("")[:3]
    responses = [Response(prompt, text) for prompt in PROMPTS[:2] for text in ("", "No.\n\n", "Because {it} is, é ")]
    expected = judged_one_by_one(cramped, features, responses)
    assert expected.std() > 0.1
    assert judge.rate(cramped, features, responses, silent).values == pytest.approx(expected, abs=1e-3)


def test_so_does_a_real_judge(models, model):
    features, responses = catalogue("")[:2], [Response(PROMPTS[1], "Air scatters blue light most.")]
    tolerance = 1e-3 if models.machine.dtype == "float32" else 0.15
    expected = judged_one_by_one(model, features, responses)
    assert judge.rate(model, features, responses, silent).values == pytest.approx(expected, abs=tolerance)


def test_packed_training_has_the_loss_and_the_gradient_of_separate_passes(cramped):
    examples = [training.Example(cramped.encode_prompt(p), ([7, 8, 9], [7, 5], [3])) for p in PROMPTS]
    with cramped.fresh_adapter(4, 0) as adapter:
        parameters = cramped.adapter_parameters(adapter)
        packed = torch.cat([r.log_chances for own in training._read(cramped, adapter, examples) for r in own])
        separate = torch.cat(
            [
                alone(cramped, e.prompt + a, adapter)[len(e.prompt) - 1 : -1].log_softmax(1)[range(len(a)), a]
                for e in examples
                for a in e.answers
            ]
        )
        torch.testing.assert_close(packed, separate, atol=1e-3, rtol=1e-3)
        gradients = [torch.autograd.grad(found.sum(), parameters) for found in (packed, separate)]
        torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-2)


def test_a_sample_is_the_same_in_any_batch_and_a_repeated_prompt_gets_another(cramped, monkeypatch):
    monkeypatch.setattr(cramped, "stop_ids", set(range(0, 49152, 6)))  # So that rows leave at different steps.
    prompts, decoding = [cramped.encode_prompt(prompt) for prompt in PROMPTS * 2], Decoding(12, 1.0)
    together = sampling.sample(cramped, prompts, decoding, 0)
    seeds = sampling.row_seeds(prompts, 0)
    assert together == [sampling.sample(cramped, [p], decoding, [s])[0] for p, s in zip(prompts, seeds, strict=True)]
    assert len({sample.tokens for sample in together}) > 2 and together[0] != together[2]


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_result(tiny, monkeypatch):
    prompts, real = [tiny.encode_prompt(prompt) for prompt in PROMPTS], tiny.forward
    expected = sampling.sample(tiny, prompts, Decoding(4), 0)

    def forward(adapter, **inputs):
        if len(inputs["input_ids"]) > most_rows:
            raise torch.OutOfMemoryError
        return real(adapter, **inputs)

    monkeypatch.setattr(tiny, "forward", forward)
    monkeypatch.setattr(tiny, "room", replace(tiny.room, device="cpu", cached_token_bytes=2**20))
    most_rows = 1
    assert sampling.sample(tiny, prompts, Decoding(4), 0) == expected
    assert tiny.room.share < 1
    most_rows = 0
    with pytest.raises(StudioError, match="out of memory even on the smallest batch"):
        sampling.sample(tiny, prompts, Decoding(4), 0)
