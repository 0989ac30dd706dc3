"""Run one method on one case, and measure what it cost."""

import threading
import time

import psutil
import torch

from fast_core.data import Report
from fast_core.evaluation.comparison.cases import Commission, Cost, Made, Quiz
from fast_core.evaluation.comparison.generators import GENERATORS
from fast_core.evaluation.comparison.predictors import PREDICTORS
from fast_core.models.loaded import Models


def run(models: Models, method: str, case: Quiz | Commission, report: Report) -> tuple[Made, Cost]:
    """Loading is not timed, and no method gains from what an earlier one left in memory."""
    models.embed(case.setting.embedder, [""], report)
    if isinstance(case, Commission) or method == "many-shot-choice":
        models.context(case.setting.model, report)
    models.forget()
    on_gpu, process, finished = models.machine.device == "cuda", psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.1):
            peak = max(peak, process.memory_info().rss)

    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        if isinstance(case, Quiz):
            made, people = PREDICTORS[method](models, case, report), len(case.test.by_person())
        else:
            made, people = GENERATORS[method](models, case, report), 1
    finally:
        finished.set()
    seconds = (time.perf_counter() - started) / people
    return made, Cost(made.parameters, seconds, (torch.cuda.max_memory_allocated() if on_gpu else peak) / 1e9)
