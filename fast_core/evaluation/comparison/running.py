"""Run one method on one case, and measure what it cost.

Loading a model is not timed, and no method gains from what an earlier one left in the caches.
"""

import threading
import time

import numpy as np
import psutil
import torch

from fast_core.data import Report
from fast_core.evaluation.comparison.cases import Commission, Cost, Generation, Quiz
from fast_core.evaluation.comparison.generators import GENERATORS
from fast_core.evaluation.comparison.predictors import PREDICTORS
from fast_core.scoring.local_backend import LocalBackend


def predict(
    backend: LocalBackend, method: str, quiz: Quiz, report: Report
) -> tuple[np.ndarray, Cost]:
    """Return the probability of each option in the quiz's test, and the cost for one person."""
    backend.embed(quiz.setting.embedder, [""], report)
    if method == "many-shot-choice":
        backend.context(quiz.setting.model, report)
    backend.clear_caches()
    with _Meter(backend.models.machine.device) as meter:
        forecast = PREDICTORS[method](backend, quiz, report)
    people = len(quiz.test.by_person())
    cost = Cost(forecast.parameters, meter.seconds / people, meter.gigabytes)
    return forecast.probabilities, cost


def generate(
    backend: LocalBackend, method: str, commission: Commission, report: Report
) -> tuple[Generation, Cost]:
    """Return one person's answers to the commission's prompts, and their cost."""
    backend.embed(commission.setting.embedder, [""], report)
    backend.context(commission.setting.model, report)
    backend.clear_caches()
    with _Meter(backend.models.machine.device) as meter:
        generation = GENERATORS[method](backend, commission, report)
    return generation, Cost(generation.parameters, meter.seconds, meter.gigabytes)


class _Meter:
    """Measures a block's wall time and peak memory: the GPU's on CUDA, else the process's."""

    def __init__(self, device: str) -> None:
        self._on_gpu = device == "cuda"
        self._process = psutil.Process()
        self._peak_bytes = self._process.memory_info().rss
        self._finished = threading.Event()

    def __enter__(self) -> "_Meter":
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        threading.Thread(target=self._watch, daemon=True).start()
        self._started = time.perf_counter()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        self.seconds = time.perf_counter() - self._started
        peak_bytes = torch.cuda.max_memory_allocated() if self._on_gpu else self._peak_bytes
        self.gigabytes = peak_bytes / 1e9

    def _watch(self) -> None:
        while not self._finished.wait(0.1):
            self._peak_bytes = max(self._peak_bytes, self._process.memory_info().rss)
