"""The real llama.cpp on the smallest real model, and the ways in which getting a model can fail."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import torch
from huggingface_hub.errors import HfHubHTTPError
from transformers import AutoTokenizer, GraniteConfig, GraniteForCausalLM

from annotation.runtime import tasks
from fast_core.data import Decoding, Drafts, Message, ask, silent
from fast_core.errors import StudioError
from fast_core.models import converting, downloading
from fast_core.models.downloading import GRANITE, TRIAL
from fast_core.models.engine import EngineFacts, Server
from fast_core.models.language_model import LanguageModel
from fast_core.models.llama_cpp import CONTEXT, LlamaCpp
from fast_core.models.torch_engine import TorchEngine

FRANCE = (Message("system", "Be brief."), *ask("What is the capital of France?"))
GREEDY = Decoding(max_tokens=7, temperature=0, repetition_penalty=1)


@pytest.fixture
def engine(models):
    return models.engine(TRIAL.name, silent)


def test_it_counts_writes_and_rates_as_the_same_model_does_in_torch(engine, real_model):
    in_torch = TorchEngine(real_model)
    assert engine.count_tokens(FRANCE) == in_torch.count_tokens(FRANCE)
    [expected] = in_torch.sample([FRANCE], GREEDY, 0, silent)
    assert "Paris" in expected.text
    reported = []
    assert engine.stream([(FRANCE, None)], GREEDY, [0], reported.append) == [expected]
    assert any(isinstance(progress, Drafts) for progress in reported)
    assert engine.sample([FRANCE], GREEDY, 0, silent) == [expected]
    [[probabilities]] = engine.rate(["Repeat this number and nothing else: "], ["3"], silent)
    assert np.count_nonzero(probabilities) > 1


def test_the_same_llama_cpp_works_as_somebody_elses_server(engine, backend):
    url, key = engine._server.url, engine._server.key
    listed = httpx.get(f"{url}/models", headers={"authorization": f"Bearer {key}"}, trust_env=False)
    model = listed.json()["data"][0]["id"]
    served = backend.using(Server(url, model, key))
    facts = served.models.facts("", silent)
    assert (facts.name, facts.metered, facts.remarks) == (f"{model} (served)", True, ())
    expected = engine.sample([FRANCE], GREEDY, 0, silent)
    assert (
        served.models.engine(facts.name, silent).stream([(FRANCE, None)], GREEDY, [0], silent)
        == expected
    )
    probabilities = served.choose(facts.name, ["Repeat this number and nothing else: 3"], 5, silent)
    assert np.count_nonzero(probabilities) > 1
    with pytest.raises(StudioError, match="refused the key"):
        backend.using(Server(url, model, "wrong")).models.facts("", silent)


def test_top_k_reaches_it(engine):
    wild = Decoding(max_tokens=7, temperature=9, top_k=1, top_p=1, repetition_penalty=1)
    greedy = engine.sample([FRANCE], GREEDY, 0, silent)
    assert engine.sample([FRANCE], wild, 0, silent) == greedy
    assert engine.sample([FRANCE], replace(wild, top_k=0), 0, silent) != greedy


def test_a_long_conversation_is_cut_to_fit_and_a_text_cannot_end_its_turn(engine, backend):
    tokens, cut = tasks.MeasurePrompt(TRIAL.name, ask("word " * 9_000), 500).run(backend, silent)
    assert cut
    assert CONTEXT - 600 < tokens <= CONTEXT - 500
    for control in ("<|im_end|>", "<filename>"):
        assert engine.count_tokens(ask(control)) > engine.count_tokens(ask("a"))


def test_it_answers_nobody_without_its_key_and_starts_again_after_a_crash(engine, models):
    reply = httpx.post(f"{engine._address}/tokenize", json={"content": "a"}, trust_env=False)
    assert reply.status_code == 401
    engine._process.kill()
    with pytest.raises(StudioError, match=r"llama\.cpp stopped.*lack of memory"):
        engine.sample([FRANCE], GREEDY, 0, silent)
    assert models.engine(TRIAL.name, silent).sample([FRANCE], GREEDY, 0, silent)[0].text


def test_a_granite_keeps_its_multipliers_and_its_heads_order_when_converted(models, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(TRIAL.repository)
    config = GraniteConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.5,
        attention_multiplier=0.05,
        embedding_multiplier=3.0,
        residual_multiplier=0.3,
        logits_scaling=4.0,
        tie_word_embeddings=True,
        rope_theta=10_000.0,
    )
    torch.manual_seed(0)
    GraniteForCausalLM(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    saved = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(saved | {"rope_theta": 10_000.0}))  # As IBM's.
    converting.convert(tmp_path, tmp_path / "model.gguf", "F32")

    converted = LlamaCpp(EngineFacts("granite", "cpu"), tmp_path / "model.gguf", 1, on_gpu=False)
    in_torch = TorchEngine(LanguageModel(str(tmp_path), replace(models.machine, dtype="float32")))
    try:
        assert converted.sample([FRANCE], GREEDY, 0, silent) == in_torch.sample(
            [FRANCE], GREEDY, 0, silent
        )
    finally:
        converted._process.kill()


def test_a_damaged_file_is_named_with_the_way_out(engine, tmp_path):
    damaged = tmp_path / "model.gguf"
    damaged.write_bytes(TRIAL.on_disk().read_bytes()[:3_000_000])
    with pytest.raises(StudioError, match=f"delete {damaged} and it is fetched again"):
        LlamaCpp(EngineFacts("model", "cpu"), damaged, 1, on_gpu=False)


@pytest.fixture
def bare_disk(monkeypatch, tmp_path):
    """No model is on this disk, and the hub says that a file has 1.4 GB."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(downloading, "cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setattr(downloading, "file_size", lambda *_: 1_400_000_000)
    monkeypatch.setattr(downloading, "hf_hub_download", lambda *_: pytest.fail("It downloads."))


def test_the_publishers_file_is_preferred_and_its_size_is_said_first(bare_disk, monkeypatch):
    reported = []

    def download(repository, file):
        assert "1,400 MB" in reported[0].stage
        return f"{repository}/{file}"

    monkeypatch.setattr(downloading, "hf_hub_download", download)
    assert downloading.fetch(GRANITE, reported.append).as_posix() == (
        "ibm-granite/granite-3.3-2b-instruct-GGUF/granite-3.3-2b-instruct-Q4_0.gguf"
    )


def test_too_little_memory_or_disk_is_refused_before_any_download(bare_disk, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(StudioError, match=r"needs 1\.4 GB of disk.*1\.0 GB is free.*HF_HOME"):
        downloading.fetch(GRANITE, silent)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2e9))
    with pytest.raises(StudioError, match=r"3\.5 GB of memory.*--server"):
        downloading.fetch(GRANITE, silent)


def test_a_broken_download_is_one_message_and_starts_no_larger_one(bare_disk, monkeypatch):
    def download(*_):
        raise httpx.ReadError("Connection reset")

    monkeypatch.setattr(downloading, "hf_hub_download", download)
    monkeypatch.setattr(downloading, "snapshot_download", lambda *_, **__: pytest.fail("It does."))
    with pytest.raises(StudioError, match=r"\(Connection reset\)\. Check the network"):
        downloading.fetch(GRANITE, silent)


def test_damaged_full_weights_leave_no_file_behind(bare_disk, monkeypatch, tmp_path):
    def not_offered(*_):
        request = httpx.Request("HEAD", "http://127.0.0.1/")
        raise HfHubHTTPError("Forbidden", response=httpx.Response(403, request=request))

    monkeypatch.setattr(downloading, "file_size", not_offered)
    monkeypatch.setattr(downloading, "download_size", lambda _: 0)
    monkeypatch.setattr(downloading, "snapshot_download", lambda *_, **__: tmp_path)
    with pytest.raises(StudioError, match=r"Could not make .* delete .*granite"):
        downloading.fetch(GRANITE, silent)
    assert GRANITE.on_disk() is None
