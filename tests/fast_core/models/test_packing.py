"""Reading shared prefixes once gives what separate passes give, on the GPU if there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import MistralConfig, Qwen3Config

from benchmarks import random_models
from fast_core.data import Decoding, Response, ask, silent
from fast_core.errors import StudioError
from fast_core.features import catalogue
from fast_core.models import device, packing, sampling
from fast_core.models.language_model import LanguageModel
from fast_core.models.torch_engine import TorchEngine, digit_tokens
from fast_core.scoring import scorers
from fast_core.tuning import training

TEXTS = ("Why?", "Why is the sky blue by day and red at sunset?", "Why?", "How so?")
PROMPTS = [ask(text) for text in TEXTS]


@pytest.fixture(
    scope="module",
    params=[(Qwen3Config, {}), (MistralConfig, {"sliding_window": 32})],
    ids=["shared", "windowed"],
)
def tiny(request, models, tmp_path_factory):
    """Random weights: a model that can share prefixes, and one whose windowed attention cannot."""
    kind, options = request.param
    folder = tmp_path_factory.mktemp("tiny")
    name = random_models.write(folder, random_models.TOY | options, kind)
    model = LanguageModel(name, replace(models.machine, dtype="float32"))
    assert model.shares_prefixes == (kind is Qwen3Config)
    return model


@pytest.fixture
def cramped(tiny, monkeypatch):
    """The tiny model, with passes so short that every text spans several."""
    monkeypatch.setitem(device.PASS_TOKENS, tiny.device, 16)
    return tiny


def logits_alone(model, tokens, adapter=None):
    ids = torch.tensor([tokens], device=model.device)
    return model.forward(adapter, input_ids=ids).logits[0].float()


def judged_one_by_one(model, features, responses):
    opening, digits = digit_tokens(model, "Rating", 5)
    probabilities = []
    for response in responses:
        for feature in features:
            request = scorers.rating_start(response.prompt[0].content, response.text)
            request += scorers.rating_question(feature)
            logits = logits_alone(model, model.encode_prompt(ask(request), opening))
            probabilities.append(logits[-1].softmax(0)[digits].tolist())
    return scorers.expected_rating(np.array(probabilities)).reshape(len(responses), -1)


def test_a_tree_holds_each_shared_start_once():
    tree = packing.Tree.of([[1, 2, 4], [5], [1, 2, 3], [1, 2], [1, 2, 3]])
    assert tree.tokens.tolist() == [1, 2, 3, 4, 5]
    assert tree.depth.tolist() == [0, 1, 2, 2, 0]
    assert tree.end.tolist() == [4, 4, 3, 4, 5]
    assert [path.tolist() for path in tree.paths] == [[0, 1, 3], [4], [0, 1, 2], [0, 1], [0, 1, 2]]


def test_the_judge_gives_the_scores_of_one_prompt_for_each_response_and_feature(cramped):
    features = catalogue("")[:3]
    texts = ("", "No.\n\n", "Because {it} is, é ")
    responses = [Response(prompt, text) for prompt in PROMPTS[:2] for text in texts]
    expected = judged_one_by_one(cramped, features, responses)
    assert expected.std() > 0.1
    rated = scorers.judge_with(TorchEngine(cramped), features, responses, silent)
    assert rated.values == pytest.approx(expected, abs=1e-3)


def test_so_does_a_real_judge(models, real_model):
    features = catalogue("")[:2]
    responses = [Response(PROMPTS[1], "Air scatters blue light most.")]
    tolerance = 1e-3 if models.machine.dtype == "float32" else 0.15
    expected = judged_one_by_one(real_model, features, responses)
    rated = scorers.judge_with(TorchEngine(real_model), features, responses, silent)
    assert rated.values == pytest.approx(expected, abs=tolerance)


def test_packed_training_has_the_loss_and_the_gradient_of_separate_passes(cramped):
    answers = ([7, 8, 9], [7, 5], [3])
    examples = [training.Example(cramped.encode_prompt(prompt), answers) for prompt in PROMPTS]
    with cramped.fresh_adapter(rank=4, seed=0) as adapter:
        packed = []
        for outputs in training.forward(cramped, adapter, examples):
            packed += [output.log_probs for output in outputs]
        separate = []
        for example in examples:
            for answer in answers:
                logits = logits_alone(cramped, example.prompt + answer, adapter)
                log_probs = logits[len(example.prompt) - 1 : -1].log_softmax(dim=1)
                separate.append(log_probs[range(len(answer)), answer])
        torch.testing.assert_close(packed, separate, atol=1e-3, rtol=1e-3)

        parameters = cramped.adapter_parameters(adapter)
        packed_gradient = torch.autograd.grad(torch.cat(packed).sum(), parameters)
        separate_gradient = torch.autograd.grad(torch.cat(separate).sum(), parameters)
        torch.testing.assert_close(packed_gradient, separate_gradient, atol=1e-2, rtol=1e-2)


def test_a_sample_is_the_same_in_any_batch_and_a_repeated_prompt_gets_another(cramped, monkeypatch):
    # With so many stop tokens, rows leave the batch at different steps.
    monkeypatch.setattr(cramped, "stop_ids", set(range(0, len(cramped.tokenizer), 6)))
    prompts = [cramped.encode_prompt(prompt) for prompt in PROMPTS * 2]
    decoding = Decoding(max_tokens=12, temperature=1.0)
    together = sampling.sample(cramped, prompts, decoding, seed=0)
    alone = []
    for prompt, seed in zip(prompts, sampling.row_seeds(prompts, 0), strict=True):
        alone += sampling.sample(cramped, [prompt], decoding, [seed])
    assert together == alone
    assert len({sample.tokens for sample in together}) > 2
    assert together[0] != together[2]


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated: 9.03 GB)")],
)
def test_running_out_of_memory_shrinks_the_batch_and_changes_no_result(tiny, monkeypatch, error):
    prompts = [tiny.encode_prompt(prompt) for prompt in PROMPTS]
    decoding = Decoding(max_tokens=4)
    expected = sampling.sample(tiny, prompts, decoding, seed=0)
    real_forward = tiny.forward

    def forward(adapter, **inputs):
        if len(inputs["input_ids"]) > most_rows:
            raise error
        return real_forward(adapter, **inputs)

    budget = replace(tiny.memory_budget, device="cpu", cached_token_bytes=2**20)
    monkeypatch.setattr(tiny, "forward", forward)
    monkeypatch.setattr(tiny, "memory_budget", budget)
    most_rows = 1
    assert sampling.sample(tiny, prompts, decoding, seed=0) == expected
    assert budget.share < 1
    most_rows = 0
    with pytest.raises(StudioError, match="out of memory even on the smallest batch"):
        sampling.sample(tiny, prompts, decoding, seed=0)
