"""The decoder gives what one plain pass under peft gives, on the GPU if there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import LlamaConfig

from benchmarks import random_models
from fast_core.data import Decoding, ask, silent
from fast_core.models import sampling
from fast_core.models.adapters import LowRank
from fast_core.models.language_model import LanguageModel
from fast_core.models.sampling import Decoder
from fast_core.tuning import training

TEXTS = ("Why?", "Why is the sky blue by day?", "Why?", "How so?", "Is it?", "Why not?")


def load(models, folder, dtype="float32", **options):
    name = random_models.write(folder, random_models.TOY | options, LlamaConfig)
    return LanguageModel(name, replace(models.machine, dtype=dtype))


@pytest.fixture(scope="module")
def tiny(models, tmp_path_factory):
    return load(models, tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def people(tiny):
    """The names of two adapters that differ in rank and layers, and whose B is not zero."""
    names = [tiny.new_adapter(4, seed=1), tiny.new_adapter(2, seed=2, layers=["v_proj"])]
    for name in names:
        for parameter in tiny.adapter_parameters(name):
            torch.nn.init.normal_(parameter, std=0.3)
    return names


@torch.no_grad()
def test_each_row_is_decoded_under_its_own_adapter_while_rows_leave(tiny, people):
    names = [people[0], None, people[1], people[0], None, people[1]]
    copies = {None: None} | {name: tiny.copy_adapter(name) for name in people}
    texts = [tiny.encode_prompt(ask(text)) for text in TEXTS]
    decoder = Decoder(tiny, [list(text) for text in texts], [copies[name] for name in names])

    live = list(range(len(texts)))
    logits = decoder.read_prompts()
    for step in range(40):
        for row, got in zip(live, logits, strict=True):
            ids = torch.tensor([texts[row]], device=tiny.device)
            expected = tiny.forward(names[row], input_ids=ids).logits[0, -1]
            torch.testing.assert_close(got, expected, atol=2e-3, rtol=0)
        if step in (3, 4, 20):
            staying = [place for place in range(len(live)) if place != step % 2]
            live = [live[place] for place in staying]
            decoder.keep(staying)
        tokens = [10 + 7 * step + row for row in live]
        for row, token in zip(live, tokens, strict=True):
            texts[row].append(token)
        logits = decoder.step(torch.tensor(tokens, device=tiny.device))


def test_an_adapter_stays_resident_until_its_file_changes(tiny, people, tmp_path, monkeypatch):
    tiny.save_adapter(people[0], tmp_path)
    first = tiny.resident_adapter(tmp_path)
    torch.testing.assert_close(vars(first), vars(tiny.copy_adapter(people[0])))
    with monkeypatch.context() as patch:
        patch.setattr(LowRank, "read", None)
        assert tiny.resident_adapter(tmp_path) is first
    tiny.save_adapter(people[1], tmp_path)
    assert tiny.resident_adapter(tmp_path).rank == 2


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_training_in_16_bits_teaches_an_answer_that_it_then_writes(models, tmp_path, dtype):
    model = load(models, tmp_path, dtype)
    prompt = model.encode_prompt(ask("Why?"))
    example = training.Example(prompt, ([*model.encode("It is so"), model.end_of_turn],))
    with model.fresh_adapter(rank=8, seed=0) as adapter:
        training.train(model, adapter, [example], training.Schedule(60, 1, 1e-2, 0), silent)
        assert {weights.dtype for weights in model.adapter_parameters(adapter)} == {torch.float32}
        [sample] = sampling.sample(model, [prompt], Decoding(8, temperature=0), 0, adapter)
    assert sample.text == "It is so"


def test_a_model_that_overflows_in_fp16_runs_in_bf16(models, tmp_path):
    name = load(models, tmp_path).name
    file = tmp_path / "model" / "model.safetensors"
    weights = load_file(file)
    for layer in ("up_proj", "down_proj"):  # Each weight still fits, as Gemma 3's do.
        weights[f"model.layers.0.mlp.{layer}.weight"] *= 1_000
    save_file(weights, file, {"format": "pt"})
    model = LanguageModel(name, replace(models.machine, dtype="float16"))
    assert (model.dtype, model.fp16) == ("bfloat16", False)
    assert model.forward(None, **model.pad_left([model.encode("Why?")])).logits.isfinite().all()


def test_no_float64_reaches_the_device_as_apples_has_none(tiny):
    assert tiny.tensor(np.ones(2)).dtype == torch.float32
    assert tiny.tensor(np.arange(2)).dtype == torch.int64
