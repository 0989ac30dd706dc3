"""A tuning run in one go. The app takes it a round at a time, with a checkpoint after each."""

from pathlib import Path

from fast_core.data import Report
from fast_core.scoring.local_backend import LocalBackend
from fast_core.tuning import rft
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import Tuned


def tune(backend: LocalBackend, plan: TuningPlan, folder: Path, report: Report) -> Tuned:
    report = rft.with_server_cost(backend, plan, report)
    with rft.open_loop(backend, plan, None, report) as loop:
        tuned = loop.run(report)
        rft.save_result(loop, plan, tuned, folder)
    return tuned
