from types import SimpleNamespace

import pytest
import torch

from fast_core.models import device

GIB = 2**30


@pytest.mark.parametrize(
    ("dtype", "gibibytes", "model"),
    [
        ("bfloat16", 24, "Qwen/Qwen3-4B-Instruct-2507"),
        ("float16", 15, "Qwen/Qwen3-1.7B"),
        ("bfloat16", 7.6, "Qwen/Qwen3-1.7B"),  # What an 8 GB card reports.
        ("float32", 24, "Qwen/Qwen3-1.7B"),
    ],
)
def test_on_a_gpu_that_can_train_it_one_model_does_everything(dtype, gibibytes, model):
    machine = device.choose("cuda", dtype, gibibytes * GIB)
    assert machine.default_model == machine.tuned_model == model
    assert machine.capable == ("4B" in model)


@pytest.mark.parametrize(("name", "gibibytes"), [("cpu", 0), ("mps", 5), ("cuda", 4)])
def test_elsewhere_the_small_model_is_trained_and_never_answers(name, gibibytes):
    machine = device.choose(name, "bfloat16", gibibytes * GIB)
    assert machine.default_model == "ibm-granite/granite-3.3-2b-instruct:Q4_0"
    assert machine.tuned_model == "HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.fixture
def with_card(monkeypatch):
    """with_card(major): detect a card of this compute capability. With None, torch sees none."""
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(device.shutil, "which", lambda program: f"/usr/bin/{program}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def detect(major, kernel=lambda *_, **__: torch.zeros(1)):
        card = SimpleNamespace(name="Card", major=major, total_memory=16 * GIB)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: major is not None)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
        monkeypatch.setattr(torch, "ones", kernel)
        return device.detect()

    return detect


@pytest.mark.parametrize(("major", "dtype"), [(9, "bfloat16"), (7, "float16"), (6, "float32")])
def test_the_number_format_is_one_that_the_card_is_quick_in(with_card, major, dtype):
    assert str(with_card(major)) == f"cuda, {dtype}"


def test_a_card_that_torch_has_no_kernels_for_gives_the_cpu_and_says_why(with_card):
    def kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    machine = with_card(5, kernel)
    assert machine.device == "cpu"
    assert "fails on Card: CUDA error: no kernel image" in str(machine)


@pytest.mark.parametrize(("cuda", "reason"), [(None, "built without CUDA"), ("13.0", "driver")])
def test_so_does_a_card_that_torch_does_not_see(with_card, monkeypatch, cuda, reason):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert reason in str(with_card(None))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not with_card(None).unused_gpu
