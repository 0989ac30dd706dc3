"""Choose the device, the number format and the default language model for this machine."""

import torch

from fast_core.data import Machine

LARGE_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
MEDIUM_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Two bytes or four for each of four billion weights, and more than as much again to work in.
LARGE_MODEL_BYTES = {"bfloat16": 20 * 2**30, "float32": 40 * 2**30}


def choose(device: str, bf16: bool, memory: int) -> Machine:
    """Pick the number format and the default model for a device with so many bytes of memory."""
    dtype = "bfloat16" if bf16 else "float32"
    if device == "cpu":
        return Machine(device, dtype, SMALL_MODEL, capable=False)
    capable = memory >= LARGE_MODEL_BYTES[dtype]
    return Machine(device, dtype, LARGE_MODEL if capable else MEDIUM_MODEL, capable)


def detect() -> Machine:
    if torch.cuda.is_available():
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return choose("cuda", bf16, torch.cuda.get_device_properties(0).total_memory)
    if torch.backends.mps.is_available():
        bf16 = torch.backends.mps.is_macos_or_newer(14, 0)
        return choose("mps", bf16, torch.mps.recommended_max_memory())
    # Without these instructions bf16 is emulated, and slower than fp32.
    # An older torch cannot tell, and so gets fp32.
    capabilities = getattr(torch.cpu, "get_capabilities", dict)()
    bf16 = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return choose("cpu", bf16, memory=0)
