"""While pages are up, keep the slow shared steps done ahead of need."""

import logging
import threading
import time

from annotation.answering import pool
from annotation.learning import steps
from annotation.runtime.worker import Priority
from annotation.workspace import Work, Workspace

RETRY_SECONDS = 20.0  # Doubled after each failure.
log = logging.getLogger(__name__)


def prepare(work: Work) -> None:
    """Bring the features and scores up to date, and then the pool."""
    space = work.space

    def task(job: Work) -> None:
        steps.analyse(job)
        if space.serving:
            work.as_job("pool", pool.fill, Priority.IDLE)

    if space.serving:
        work.as_job("prepare", task)


def keep_fitting(space: Workspace, stop: threading.Event) -> None:
    """Refit the prior as labels arrive, using at most a tenth of one core, and retry what failed to prepare."""
    pause, patience, tried_at = 0.0, RETRY_SECONDS, time.monotonic()
    while not stop.wait(max(pause, 1.0)):
        started = time.monotonic()
        try:
            if space.jobs.active():
                tried_at = started
            elif started - tried_at > patience and (last := space.jobs.latest("prepare")) and last.state == "failed":
                log.warning("%s Trying again.", last.message)
                patience, tried_at = 2 * patience, started
                prepare(space.work())
            if space.scored:
                steps.refit(space)
        except Exception:
            log.exception("Could not refit the prior; the previous one stays in use.")
        pause = 9 * (time.monotonic() - started)
