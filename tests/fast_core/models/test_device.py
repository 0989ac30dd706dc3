import pytest

from fast_core.models import device

GIB = 2**30


@pytest.mark.parametrize(
    ("name", "bf16", "gibibytes", "cores", "dtype", "model"),
    [
        ("cuda", True, 24, 2, "bfloat16", "Qwen3-4B-Instruct-2507"),
        ("cuda", False, 24, 2, "float32", "Qwen3-1.7B"),
        ("mps", True, 8, 8, "bfloat16", "SmolLM2-360M-Instruct"),
        ("cpu", True, 512, 2, "bfloat16", "SmolLM2-360M-Instruct"),
        ("cpu", True, 16, 8, "bfloat16", "SmolLM2-1.7B-Instruct"),
        ("cpu", False, 16, 8, "float32", "SmolLM2-360M-Instruct"),
    ],
)
def test_the_default_model_is_one_that_the_device_holds(name, bf16, gibibytes, cores, dtype, model):
    machine = device.choose(name, bf16, gibibytes * GIB, cores)
    assert machine.dtype == dtype
    assert machine.default_model.endswith(f"/{model}")
    assert machine.capable == ("4B" in model)
