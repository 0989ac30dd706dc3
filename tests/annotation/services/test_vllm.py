"""Adapters through vLLM, whose routes are in `vllm/entrypoints/openai/models/serving.py`."""

from pathlib import Path

import pytest

from annotation import commands
from annotation.answering import answers
from fast_core.data import Decoding, ask, silent
from fast_core.errors import StudioError
from fast_core.models.server.client import ModelServer

TEA = ask("How do I make tea?")


@pytest.fixture
def vllm(service, toy):
    listing = {"owned_by": "vllm", "root": toy, "max_model_len": 4_096}
    service.behave(listing=listing, loads_adapters=True)
    return service


def test_tuning_samples_through_it_and_the_adapter_answers_through_it(served, vllm, label, brief):
    ada = label(served, "Ada", 12, brief)
    client = served.client()
    tuning = commands.start_tuning(served, client, ada, "quick").follow(silent)
    assert tuning.device.endswith("sampled on a model server")
    assert len(set(vllm.loaded)) > 1  # Each round's own weights.
    assert any(request["model"] != "m" and request["top_k"] for request in vllm.answered[1:])

    analysis = served.analyse(client)
    personal, base = answers.write(
        served.study, client, analysis, ada, TEA, "adapter", with_base=True
    )
    assert (personal.model, personal.device) == ("m (served)", "a model server")
    assert base.model == personal.model
    assert vllm.loaded[-1] == Path(tuning.folder, "adapter_model.safetensors").read_bytes()
    assert sorted(request["model"] == "m" for request in vllm.answered[-2:]) == [False, True]
    assert vllm.adapters == {}


@pytest.mark.parametrize(
    "manners", [{"loads_adapters": False}, {"listing": {"owned_by": "vllm", "root": "another"}}]
)
def test_adapters_stay_here_unless_it_has_the_same_model_and_loads_them(served, vllm, toy, manners):
    vllm.behave(**manners)
    assert served.client().runner_of(toy) == toy
    assert served.client().other_tuned_model == toy


def test_an_adapter_that_it_cannot_read_is_an_error_with_the_way_out(vllm, tmp_path):
    with pytest.raises(StudioError, match=r"did not load an adapter.*read the study's folder"):
        ModelServer(vllm.server).stream([(TEA, str(tmp_path))], Decoding(), [0], silent)
