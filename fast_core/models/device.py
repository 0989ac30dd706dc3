"""Choose the device, the number format and the default language models for this machine."""

import os
import shutil
from dataclasses import replace

import torch

from fast_core.data import Machine
from fast_core.models.quantised import GRANITE

GIB = 2**30
CAPABLE_MODEL = "Qwen/Qwen3-4B-Instruct-2507"  # Strong enough to discover and judge features.
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"  # Small enough to train anywhere.
# Largest first: a model, and the memory it needs in 16 bits, which is over twice its weights so
# that there is room to train. It needs double that in fp32. An 8 GB card reports a little less.
GPU_LADDER = {CAPABLE_MODEL: 20 * GIB, "Qwen/Qwen3-1.7B": 7 * GIB}
# The oldest CUDA compute capability that is quick in each format: an A100 has 8, and a T4 has 7.
CUDA_FORMATS = {"bfloat16": 8, "float16": 7, "float32": 0}


def choose(device: str, dtype: str, memory: int = 0) -> Machine:
    """Pick the default models, given so many bytes of a GPU's memory.

    Where a good model can be trained, it does everything. Elsewhere a quantised one answers.
    """
    usable = memory / 2 if dtype == "float32" else memory
    for model, needed in GPU_LADDER.items():
        if needed <= usable:
            return Machine(device, dtype, model, model, capable=model == CAPABLE_MODEL)
    return Machine(device, dtype, GRANITE.name, SMALL_MODEL, capable=False)


def detect() -> Machine:
    if torch.backends.mps.is_available():
        dtype = "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float32"
        return choose("mps", dtype, torch.mps.recommended_max_memory())
    if not torch.cuda.is_available():
        return replace(_cpu(), unused_gpu=_why_no_cuda())

    card = torch.cuda.get_device_properties(0)
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:  # Such as a card that this build of torch has no kernels for.
        cause = str(error).splitlines()[0]
        return replace(
            _cpu(), unused_gpu=f"torch {torch.__version__} fails on {card.name}: {cause}"
        )
    dtype = next(name for name, oldest in CUDA_FORMATS.items() if card.major >= oldest)
    return choose("cuda", dtype, card.total_memory)


def _cpu() -> Machine:
    # Without these instructions bf16 is emulated, and slower than fp32.
    # An older torch cannot tell, and so gets fp32.
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    bf16 = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    held_back = torch.backends.cpu.get_cpu_capability() == "AVX2"  # As by ATEN_CPU_CAPABILITY.
    dtype = "bfloat16" if bf16 and not held_back else "float32"
    return choose("cpu", dtype)


def _why_no_cuda() -> str:
    """Why torch does not see the NVIDIA card, or "" if there is none or the user has hidden it."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA; pytorch.org has one with it"
    return f"the NVIDIA driver is not running, or is too old for CUDA {torch.version.cuda}"
