"""Choose the device, the number format and the default language model for this machine."""

import psutil
import torch

from fast_core.data import Machine

GIB = 2**30
CAPABLE_MODEL = "Qwen/Qwen3-4B-Instruct-2507"  # Strong enough to discover and judge features.
LEAST_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"  # Smaller ones write too much nonsense.
# Largest first: a model, and the memory it needs in bf16, which is over twice its weights so that
# there is room to train. It needs double that in fp32.
GPU_LADDER = {CAPABLE_MODEL: 20 * GIB, "Qwen/Qwen3-1.7B": 9 * GIB}
CPU_LADDER = {"HuggingFaceTB/SmolLM2-1.7B-Instruct": 12 * GIB}
CORES_TO_CLIMB = 8  # With fewer, a CPU's larger model writes more slowly than people read.


def choose(device: str, bf16: bool, memory: int, cores: int = 0) -> Machine:
    """Pick the number format and the default model for a device with so many bytes of memory."""
    ladder: dict[str, int] = GPU_LADDER
    if device == "cpu":
        ladder = CPU_LADDER if cores >= CORES_TO_CLIMB else {}
    usable = memory if bf16 else memory / 2
    model = next((name for name, needed in ladder.items() if needed <= usable), LEAST_MODEL)
    dtype = "bfloat16" if bf16 else "float32"
    return Machine(device, dtype, model, capable=model == CAPABLE_MODEL)


def detect() -> Machine:
    if torch.cuda.is_available():
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return choose("cuda", bf16, torch.cuda.get_device_properties(0).total_memory)
    if torch.backends.mps.is_available():
        bf16 = torch.backends.mps.is_macos_or_newer(14, 0)
        return choose("mps", bf16, torch.mps.recommended_max_memory())
    # Without these instructions bf16 is emulated, and slower than fp32.
    # An older torch cannot tell, and so gets fp32.
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    bf16 = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return choose("cpu", bf16, psutil.virtual_memory().total, cores=torch.get_num_threads())
