import pytest

from fast_core.models import device

GIB = 2**30


@pytest.mark.parametrize(
    ("name", "bf16", "memory", "dtype", "model"),
    [
        ("cuda", True, 24 * GIB, "bfloat16", device.LARGE_MODEL),
        ("cuda", False, 24 * GIB, "float32", device.MEDIUM_MODEL),
        ("mps", True, 8 * GIB, "bfloat16", device.MEDIUM_MODEL),
        ("cpu", True, 512 * GIB, "bfloat16", device.SMALL_MODEL),
    ],
)
def test_the_default_model_is_one_that_the_device_holds(name, bf16, memory, dtype, model):
    machine = device.choose(name, bf16, memory)
    assert (machine.dtype, machine.default_model) == (dtype, model)
    assert machine.capable == (model == device.LARGE_MODEL)
