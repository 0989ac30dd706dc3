"""This machine's resources: its device and default models, its memory, and its free cores.

Threads that share a core wait on each other by spinning, so two can be far slower than one. The
web process counts as something else: while people are voting, its core is left to it.
"""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import joblib
import psutil
import torch

from fast_core.data import Machine
from fast_core.errors import StudioError
from fast_core.models.downloading import GRANITE

GIB = 2**30
CAPABLE_MODEL = "Qwen/Qwen3-4B-Instruct-2507"  # Strong enough to discover and judge features.
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"  # Small enough to train anywhere.
# Largest first: a model, and the memory it needs in 16 bits, which is over twice its weights so
# that there is room to train. It needs double that in fp32. An 8 GB card reports a little less.
GPU_LADDER = {CAPABLE_MODEL: 20 * GIB, "Qwen/Qwen3-1.7B": 7 * GIB}
# The oldest CUDA compute capability that is quick in each format: an A100 has 8, and a T4 has 7.
CUDA_FORMATS = {"bfloat16": 8, "float16": 7, "float32": 0}

Result = TypeVar("Result")
# Attention in a packed pass grows with the square of its length, so a longer one is slower a token.
PASS_TOKENS = {"cpu": 384, "mps": 1_024, "cuda": 4_096}
SHARED_MEMORY_BYTES = 700 * 2**20  # The budget where the device's memory is the machine's own.
SMALLEST_SHARE = 1 / 64
# Only CUDA's own allocator raises `OutOfMemoryError`. MPS, the CPU and cuBLAS say it in words.
OUT_OF_MEMORY = ("out of memory", "allocate memory", "not enough memory", "ALLOC_FAILED")

LOOK_SECONDS = 1.0
SPARE = 0.25  # Of a core, which others may use before it counts as theirs.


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


def ran_out(error: BaseException) -> bool:
    """Whether an error means that memory ran out."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(words in str(error) for words in OUT_OF_MEMORY)


@dataclass
class MemoryBudget:
    device: str
    cached_token_bytes: int  # One token's keys and values.
    trained_token_bytes: int  # One token's activations and logits, which a backward pass needs.
    share: float = 1.0  # Of the full budget. It halves whenever memory runs out.

    @property
    def pass_tokens(self) -> int:
        """Tokens in one forward pass."""
        return max(int(PASS_TOKENS[self.device] * self.share), 16)

    @property
    def cached_tokens(self) -> int:
        """Prompt and answer tokens in one batch of sampling."""
        return self._tokens_that_fit(self.cached_token_bytes)

    @property
    def trained_tokens(self) -> int:
        """Tokens between two backward passes."""
        return min(self._tokens_that_fit(self.trained_token_bytes), self.pass_tokens)

    def _tokens_that_fit(self, token_bytes: int) -> int:
        budget = SHARED_MEMORY_BYTES
        if self.device == "cuda":
            free, _ = torch.cuda.mem_get_info()
            reusable = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
            # The other half is for logits, and for a typed prompt meanwhile.
            budget = (free + reusable) // 2
        return int(budget * self.share / token_bytes)

    def attempt(self, work: Callable[[], Result]) -> Result:
        """Do work that sizes itself by this budget, halving the budget until the work fits."""
        while self.share >= SMALLEST_SHARE:
            try:
                return work()
            except Exception as error:
                if not ran_out(error):
                    raise
                self.share /= 2
            if self.device != "cpu":  # Out here, where the error no longer holds on to the tensors.
                torch.get_device_module(self.device).empty_cache()
        self.share = 1.0
        raise StudioError(
            "The device ran out of memory even on the smallest batch. Close other programs that "
            "use it, or choose a smaller model with --model."
        )


@cache
def most_threads() -> int:
    """Torch's first choice heeds OMP_NUM_THREADS, and joblib's count a container's quota."""
    return min(torch.get_num_threads(), joblib.cpu_count())


def threads_for(most: int, cores: int, used_by_others: float) -> int:
    return max(min(most, int(cores - used_by_others + SPARE)), 1)


class Threads:
    def __init__(self) -> None:
        torch.set_num_threads(most_threads())
        process = psutil.Process()
        every = range(psutil.cpu_count() or 1)
        self._cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else every
        self._looked_at = time.monotonic()
        self._others = self._seconds_of_others()
        self._count = most_threads()

    def _seconds_of_others(self) -> float:
        """The time that other processes have spent on our cores."""
        times = psutil.cpu_times(percpu=True)
        ours = [times[core] for core in self._cores if core < len(times)]
        busy = sum(core.user + core.system + getattr(core, "nice", 0) for core in ours)
        return busy - time.process_time()

    def adjust(self) -> None:
        """Call this between two steps of the work."""
        elapsed = time.monotonic() - self._looked_at
        if elapsed >= LOOK_SECONDS:
            others = self._seconds_of_others()
            used = (others - self._others) / elapsed
            self._count = threads_for(most_threads(), len(self._cores), used)
            self._others = others
            self._looked_at += elapsed
        if torch.get_num_threads() != self._count:
            torch.set_num_threads(self._count)
