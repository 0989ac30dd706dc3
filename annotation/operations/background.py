"""While pages are up, keep the slow shared steps done ahead of need."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from annotation.learning import steps
from annotation.learning.caches import Caches
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.jobs import Jobs
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import Priority
from fast_core.data import Report, silent
from storage import people
from storage.undoing import Removal

RETRY_SECONDS = 20.0  # Doubled after each failure.
log = logging.getLogger(__name__)


def prepare(study: LiveStudy, caches: Caches, jobs: Jobs, client: ModelClient) -> None:
    """Start jobs that bring the features and scores up to date, and then load the model."""

    def load_model(report: Report) -> None:
        idle = client.for_job(report, Priority.IDLE)
        idle.run(tasks.MeasureContext(idle.model))

    def analyse(report: Report) -> None:
        steps.count_first(study, caches, client.for_job(report))
        steps.score(study, caches, client.for_job(report))
        steps.analyse(study, caches, client.for_job(report))
        if caches.ahead_of_need and not jobs.active(kind="model"):
            jobs.submit("model", load_model)

    if caches.ahead_of_need:
        jobs.submit("prepare", analyse)


@contextmanager
def forgetting(study: LiveStudy, caches: Caches, jobs: Jobs, going: Removal) -> Iterator[None]:
    """Stop the work that may hold what an undoing removes, and afterwards empty the caches."""
    takes_texts = going.questions or going.responses or going.edits or going.features
    for person in people.annotators(study):
        if takes_texts or person.id in going.person_ids:
            jobs.cancel_for(person.id)
    while shared := jobs.active():  # One may start the next as it ends.
        jobs.cancel(shared[0])
    with caches.preparing(silent), caches.fitting:
        try:
            yield
        finally:
            caches.scored = caches.analysis = None


def keep_fitting(
    study: LiveStudy, caches: Caches, jobs: Jobs, client: ModelClient, stop: threading.Event
) -> None:
    """Refit the prior as labels arrive, on a tenth of a core at most.

    Prepare again if that failed, or left ratings missing.
    """
    pause = 0.0
    patience = RETRY_SECONDS
    tried_at = time.monotonic()
    while not stop.wait(max(pause, 1.0)):
        started = time.monotonic()
        used = time.thread_time()  # Not the clock's, as a refit waits for clicks.
        try:
            if jobs.active():
                tried_at = started
            elif started - tried_at > patience:
                failures = [job.message for job in jobs.failed()]
                unrated = client.options.server and caches.scored and caches.scored.unrated
                if failures or unrated:
                    log.warning(
                        "%s Trying again.", " ".join(failures) or "Some ratings are missing."
                    )
                    patience *= 2
                    tried_at = started
                    prepare(study, caches, jobs, client)
            if caches.scored:
                steps.refit(study, caches)
        except Exception:
            log.exception("Could not refit the prior; the previous one stays in use.")
        pause = 9 * (time.thread_time() - used)
