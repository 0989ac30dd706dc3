"""While pages are up, keep the slow shared steps done ahead of need."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from annotation.answering import pool, style_models
from annotation.learning import steps
from annotation.learning.caches import Caches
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
    """Start jobs that bring the features and scores up to date, then the pool and style model."""

    def teach(report: Report) -> None:
        idle = client.for_job(report, Priority.IDLE)
        assert caches.scored
        if style_model := style_models.wanted(study, caches.scored, idle.local_model):
            style_models.teach(study, idle, style_model)

    def fill_pool(report: Report) -> None:
        pool.fill(study, caches, client.for_job(report, Priority.IDLE))
        if caches.ahead_of_need and not client.answers_without_adapters:
            for outdated in jobs.active(kind="style model"):
                outdated.cancelled = True  # The next takes it up again if it is still wanted.
            jobs.submit("style model", teach)

    def analyse(report: Report) -> None:
        steps.score(study, caches, client.for_job(report))
        steps.analyse(study, caches, client.for_job(report))
        if caches.ahead_of_need:
            jobs.submit("pool", fill_pool)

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
                last = jobs.latest("prepare")
                unrated = client.options.server and caches.scored and caches.scored.unrated
                if last and (last.state == "failed" or unrated):
                    log.warning("%s Trying again.", last.message or "Some ratings are missing.")
                    patience *= 2
                    tried_at = started
                    prepare(study, caches, jobs, client)
            if caches.scored:
                steps.refit(study, caches)
        except Exception:
            log.exception("Could not refit the prior; the previous one stays in use.")
        pause = 9 * (time.thread_time() - used)
