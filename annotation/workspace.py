"""An open study with all that works on it. While pages are up, it keeps the slow steps done."""

import ctypes
import logging
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from annotation.labelling.limits import AnswersUnderWay, Clicks
from annotation.labelling.queues import Queues
from annotation.learning import private_features, steps
from annotation.learning.analysis import Analysis, Caches
from annotation.learning.feedback_queue import FeedbackQueue
from annotation.learning.person_fit import Fitted
from annotation.runtime import tasks
from annotation.runtime.jobs import STOPPED, Jobs
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.options import Options
from annotation.runtime.worker import ModelClient, ModelHost, Priority
from fast_core.data import Progress, Report, silent
from fast_core.errors import Cancelled
from storage.people import Person
from storage.scratch import SCRATCH
from storage.study import LOGS

RETRY_SECONDS = 20.0  # Doubled after each failure.

log = logging.getLogger(__name__)


def _release_free_memory() -> None:
    """glibc keeps what a refit frees, and in a crowd each refit adds to what it keeps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Workspace:
    def __init__(self, folder: Path, options: Options | None = None, create: bool = False) -> None:
        self.options = options or Options()
        # The host comes first, so that a cluster which is out of reach leaves no new study behind.
        log = folder.resolve() / LOGS / "worker.log"
        self.host = ModelHost(log, folder.resolve() / SCRATCH, self.options.ray)
        try:
            self.study = LiveStudy(folder, create)
        except BaseException:
            self.host.close()
            raise
        self.jobs = Jobs(self.study, self.host.worker.width)
        self.stopping = False  # While it is set, whoever waits for an answer is told so.
        self.clicks = Clicks()
        self.caches = Caches(give_way=self.clicks.give_way)
        self.queues = Queues(self.study, self.caches)
        self.answers_under_way = AnswersUnderWay()
        self.feedback_queue = FeedbackQueue()

    def client(self, report: Report = silent, priority: Priority = Priority.SHARED) -> ModelClient:
        def unless_stopping(progress: Progress) -> None:
            if self.stopping:
                raise Cancelled(STOPPED)
            report(progress)

        return ModelClient(self.host, self.options, unless_stopping, priority)

    def client_of(self, person: Person, report: Report = silent) -> ModelClient:
        """For a person who is waiting for an answer."""
        return replace(self.client(report, Priority.TYPED), person=person.id)

    def analyse(self, client: ModelClient) -> Analysis:
        """Run whichever of steps 1 to 3 are missing."""
        return steps.analyse(self.study, self.caches, client)

    def refit(self) -> None:
        """Have the charts follow a change at once, and not at the next background refit."""
        if self.caches.scored:
            steps.refit(self.study, self.caches)

    def fitted(self, person: Person) -> Fitted:
        """A person's fit for a page, which must not wait for a model."""
        return self.fitted_so_far(person).with_evidence(self.study)

    def fitted_so_far(self, person: Person) -> Fitted:
        """The same, even if they have taught it nothing. Slow work on their feedback follows."""
        fitted = Fitted.so_far(self.study, self.caches.ready(), person)
        if private_features.is_behind(fitted.feedback, self.options):
            self.feedback_queue.add(person.id)
        return fitted

    def caught_up(self, client: ModelClient, person: Person) -> Fitted:
        """A person's fit for a caller who waits for every step, and for all their feedback."""
        analysis = self.analyse(client)
        private_features.catch_up(self.study, client, analysis.scored, person.id)
        return Fitted.of(self.study, analysis, person)

    def _learn_from_feedback(self, person_id: int, report: Report) -> None:
        with self.caches.preparing(report):  # The study's own features come first.
            scored = self.caches.scored
        if scored:
            client = self.client(report, Priority.IDLE)
            private_features.catch_up(self.study, client, scored, person_id)

    @contextmanager
    def fitted_in_turn(self, person: Person) -> Iterator[Fitted]:
        """A fit for the person's own page. These compete with clicks, so they take turns."""
        with self.clicks.fitting(person.id):
            yield self.fitted(person)

    def prepare_ahead(self, client: ModelClient) -> None:
        """If pages are up, start jobs that update the features and scores, and load the model."""

        def load_model(report: Report) -> None:
            idle = client.for_job(report, Priority.IDLE)
            idle.run(tasks.MeasureContext(idle.model))

        def analyse(report: Report) -> None:
            steps.count_first(self.study, self.caches, client.for_job(report))
            steps.score(self.study, self.caches, client.for_job(report))
            self.analyse(client.for_job(report))
            if self.caches.ahead_of_need and not self.jobs.active(kind="model"):
                self.jobs.submit("model", load_model)

        if self.caches.ahead_of_need:
            self.jobs.submit("prepare", analyse)

    @contextmanager
    def working_ahead(self) -> Iterator[None]:
        """Keep the features, the scores, the model and the prior ready while the block lasts."""
        stop = threading.Event()
        fitting = threading.Thread(target=self._keep_fitting, args=(stop,))
        self.caches.ahead_of_need = True
        fitting.start()
        try:
            self.prepare_ahead(self.client())
            with self.feedback_queue.running(self._learn_from_feedback):
                yield
        finally:
            self.jobs.interrupt()  # Before the commands that follow them are cut off, and cancel.
            self.caches.ahead_of_need = False
            stop.set()
            fitting.join()

    def _keep_fitting(self, stop: threading.Event) -> None:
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
                if self.jobs.active():
                    tried_at = started
                elif started - tried_at > patience and (problem := self._what_is_unfinished()):
                    log.warning("%s Trying again.", problem)
                    patience *= 2
                    tried_at = started
                    self.prepare_ahead(self.client())
                self.refit()
            except Exception:
                log.exception("Could not refit the prior; the previous one stays in use.")
            _release_free_memory()
            pause = 9 * (time.thread_time() - used)

    def _what_is_unfinished(self) -> str:
        scored = self.caches.scored
        unrated = self.options.server and scored and scored.unrated
        failures = " ".join(job.message for job in self.jobs.failed())
        return failures or ("Some ratings are missing." if unrated else "")

    def close(self) -> None:
        self.caches.ahead_of_need = False
        self.jobs.close()
        self.host.close()
        self.study.close()
