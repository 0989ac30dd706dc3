"""Run work that outlives a request: logged to a file, and cancellable.

Jobs of one kind take turns, except that people's own run side by side on several workers.
"""

import logging
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from annotation.runtime.worker import Stopped
from fast_core.data import Progress, Report
from fast_core.errors import Cancelled, StudioError
from storage import jobs
from storage.study import LOGS, Study, now

Result = TypeVar("Result")
LEAST_TO_ESTIMATE = 0.03  # The share of a job that must be done before its time left is guessed.
STOPPED = "The app stopped before this finished. Try again once it is back."
INTERRUPTED = "The app stopped before this finished. It goes on when the app next starts."
log = logging.getLogger(__name__)


@dataclass
class Running(Generic[Result]):
    """A job of this process, from its submission to its end."""

    id: int
    kind: str
    person_id: int | None
    progress: Progress = field(default_factory=lambda: Progress("Waiting for its turn"))
    # Removes what the job saved to resume from. It is called at any end but an interruption.
    discard: Callable[[], None] | None = None
    cancelled: bool = False
    interrupted: bool = False  # By the end of the app or of the worker, and on nobody's request.
    outcome: Future[Result] = field(default_factory=Future)
    # Where and when the present count began, from which its pace is judged.
    _first: Progress | None = None
    _first_at: float = 0.0

    def note(self, progress: Progress) -> None:
        first = self._first
        if first is None or progress.total != first.total or progress.done < first.done:
            self._first_at = time.monotonic()
            self._first = progress
        self.progress = progress

    @property
    def seconds_left(self) -> float | None:
        progress = self.progress
        if self._first is None or not progress.total:
            return None
        done_since = progress.done - self._first.done
        if done_since < LEAST_TO_ESTIMATE * progress.total:
            return None
        return (time.monotonic() - self._first_at) * (progress.total - progress.done) / done_since

    def follow(self, report: Report) -> Result:
        """Wait for the result. If the waiter gives up, the job is cancelled."""
        try:
            while not (self.outcome.cancelled() or wait([self.outcome], timeout=0.2).done):
                report(self.progress)
        except BaseException:
            self.cancelled = True
            raise
        if self.outcome.cancelled():  # While it was queued.
            raise Cancelled("Cancelled.")
        return self.outcome.result()


class Jobs:
    def __init__(self, study: Study, width: int) -> None:
        self._study = study
        self._width = width
        self._lock = threading.RLock()
        self._lanes: dict[str, ThreadPoolExecutor] = {}
        self._running: dict[int, Running] = {}
        self._failed: list[jobs.Job] | None = None  # Kept, as every open page keeps asking.
        self._closing = False
        jobs.fail_unfinished(study)

    def submit(
        self,
        kind: str,
        work: Callable[[Report], Result],
        person_id: int | None = None,
        discard: Callable[[], None] | None = None,
    ) -> Running[Result]:
        """Queue a job. One that can be resumed comes with a way to `discard` what it has saved."""
        with self._lock:
            job_id = jobs.add(self._study, kind, person_id)
            job: Running[Result] = Running(job_id, kind, person_id, discard=discard)
            self._running[job.id] = job
            self._failed = None
            if kind not in self._lanes:
                self._lanes[kind] = ThreadPoolExecutor(1 if person_id is None else self._width)
            job.outcome = self._lanes[kind].submit(self._run, job, work)
        return job

    def active(self, person_id: int | None = None, kind: str | None = None) -> list[Running]:
        """One person's jobs, or by default those that serve everybody."""
        running = list(self._running.values())  # No lock, which `submit` may hold for long.
        return [job for job in running if job.person_id == person_id and kind in (None, job.kind)]

    def latest(self, kind: str, person_id: int | None = None) -> jobs.Job | None:
        return jobs.latest(self._study, kind, person_id)

    def failed(self) -> list[jobs.Job]:
        """Of the jobs that serve everybody, those whose latest run failed."""
        if (failed := self._failed) is not None:
            return failed
        with self._lock:
            latest = map(self.latest, ("prepare", "model"))
            self._failed = [job for job in latest if job and job.state == "failed"]
            return self._failed

    def cancel(self, job: Running) -> None:
        """Stop a job, and return once it has stopped."""
        job.cancelled = True
        if job.outcome.cancel():
            self._end(job, "cancelled", "Cancelled.")
        else:
            wait([job.outcome])

    def cancel_for(self, person_id: int) -> bool:
        """Stop a person's jobs, and say whether there were any."""
        theirs = self.active(person_id)
        for job in theirs:
            self.cancel(job)
        return bool(theirs)

    def _run(self, job: Running[Result], work: Callable[[Report], Result]) -> Result:
        def report(progress: Progress) -> None:
            if job.interrupted:
                raise Cancelled(INTERRUPTED)
            if job.cancelled:
                raise Cancelled(STOPPED if self._closing else "Cancelled.")
            if progress.stage != job.progress.stage:
                self._log(job, progress.stage)
            job.note(progress)

        try:
            jobs.set_state(self._study, job.id, "running")
            report(Progress("Starting"))
            result = work(report)
        except StudioError as error:
            if isinstance(error, Stopped):
                job.interrupted = True
            cancelled = isinstance(error, Cancelled) and not job.interrupted
            self._end(job, "cancelled" if cancelled else "failed", str(error))
            raise
        except Exception as error:
            message = (
                f"The job failed ({type(error).__name__}: {error}). See {LOGS}/job-{job.id}.log."
            )
            self._end(job, "failed", message, traceback.format_exc())
            raise StudioError(message) from error
        self._end(job, "done", "")
        return result

    def _end(self, job: Running, state: jobs.State, message: str, trace: str = "") -> None:
        log.info("Job %d (%s): %s.", job.id, job.kind, state)
        try:
            if job.discard and not (job.interrupted and state == "failed"):
                job.discard()
            jobs.set_state(self._study, job.id, state, message)
            self._log(job, f"{trace}{state}. {message}")
        finally:
            with self._lock:
                self._running.pop(job.id, None)
                self._failed = None

    def _log(self, job: Running, text: str) -> None:
        path = self._study.job_log(job.id)
        with suppress(OSError):  # On a full disk the job's own writes say what is wrong.
            path.parent.mkdir(exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(f"{now():%Y-%m-%d %H:%M:%S} {job.kind}: {text}\n")

    def interrupt(self) -> None:
        """Stop the jobs that can be resumed, and keep what they have saved."""
        for job in list(self._running.values()):
            if job.discard and not job.cancelled:
                job.interrupted = True

    def close(self) -> None:
        self._closing = True
        self.interrupt()
        for job in list(self._running.values()):
            job.cancelled = True
        for lane in list(self._lanes.values()):
            lane.shutdown()
