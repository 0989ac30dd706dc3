"""The model worker: the only process that imports torch. It takes tasks and returns plain data.

There is one thread of model work. Whenever a task reports progress, any more urgent task runs to
its end right there, so a typed prompt waits for one training step and not for the whole job.
A very long answer lets other people's in the same way.
"""

import errno
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import TypeGuard

from annotation.runtime import wire, worker
from annotation.runtime.tasks import Task, Write
from annotation.runtime.wire import Event, Failed, Finished
from annotation.runtime.worker import GIVE_WAY, Call
from fast_core.data import Drafts, Progress
from fast_core.errors import StudioError
from fast_core.models import device
from fast_core.models.device import Threads
from fast_core.scoring.local_backend import LocalBackend

REPORT_SECONDS = 0.1
TURN_SECONDS = 60.0  # After so long, a person's task lets in one of somebody else's.


@dataclass(frozen=True, order=True)
class Waiting:
    priority: int
    round: int
    number: int
    call: Call = field(compare=False)


class TaskQueue:
    def __init__(self) -> None:
        self._waiting: list[Waiting] = []
        self._round = 0  # The latest that has begun.
        self._last_round: dict[int, int] = {}  # By person, that of their latest call.

    def __iter__(self) -> Iterator[Waiting]:
        return iter(sorted(self._waiting))

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, number: int, call: Call) -> None:
        """A person's call joins the round under way, unless they have had a turn in it."""
        its_round = self._round
        if call.person is not None:
            its_round = max(its_round, self._last_round.get(call.person, -1) + 1)
            self._last_round[call.person] = its_round
        self._waiting.append(Waiting(call.priority, its_round, number, call))

    def take(self, waiting: Waiting) -> None:
        self._waiting.remove(waiting)
        self._round = max(self._round, waiting.round)

    def drop(self, number: int) -> None:
        """Take out a call that was cancelled, and give its person the turn back."""
        for waiting in [waiting for waiting in self._waiting if waiting.number == number]:
            self._waiting.remove(waiting)
            if waiting.call.person is not None:
                self._last_round[waiting.call.person] -= 1


class Batch:
    """One call, and any that have joined it."""

    def __init__(self, number: int, call: Call) -> None:
        self.calls = {number: call}  # Those that have not ended.
        self.first = call
        self.task: Task = call.task
        self._rows = {number: slice(len(call.task.requests))} if _can_share(call.task) else {}

    def admit(self, number: int, call: Call) -> bool:
        """Add a call if it differs in its prompts, adapters and seed alone, and there is room."""
        ours = self.task
        theirs = call.task
        if not (_can_share(ours) and _can_share(theirs) and call.priority == self.first.priority):
            return False
        requests = [*ours.requests, *theirs.requests]
        if len(requests) > ours.most_rows:
            return False
        if (theirs.model, theirs.decoding) != (ours.model, ours.decoding):
            return False
        self.calls[number] = call
        self._rows[number] = slice(len(ours.requests), len(requests))
        self.task = replace(ours, requests=requests, seed=ours.row_seeds + theirs.row_seeds)
        return True

    @property
    def shared(self) -> bool:
        return len(self._rows) > 1

    def split(self, event: Event) -> Iterator[tuple[int, Event]]:
        """What an event of the whole task is for each call. Nobody waits for a longer answer."""
        for number in list(self.calls):
            own = self._part(event, self._rows[number]) if self.shared else event
            yield number, own
            if isinstance(own, Finished):
                del self.calls[number]

    @staticmethod
    def _part(event: Event, rows: slice) -> Event:
        if isinstance(event, Finished):
            return Finished(event.result[rows])
        if not isinstance(event, Drafts):
            return event
        samples = event.samples[rows]
        if all(sample.finished for sample in samples):
            return Finished(list(samples))
        return replace(event, samples=samples)


def _can_share(task: Task) -> TypeGuard[Write]:
    return isinstance(task, Write) and task.most_rows > 0


class _Abandoned(BaseException):
    """Ends a cancelled task. Not an Exception, so that no library's error handling swallows it."""


def _reason(error: Exception) -> str:
    if device.ran_out(error):
        return (
            "The model worker ran out of memory. No label was lost. "
            "Choose a smaller model with --model."
        )
    if os.strerror(errno.ENOSPC) in str(error):  # Some libraries keep only the words.
        return "The disk is full. No label was lost. Make room, and try again."
    return f"The model failed ({type(error).__name__}: {error}). See study.files/logs/worker.log."


class Dispatcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._threads = Threads()
        self._backend = LocalBackend()
        self._arrived = threading.Condition()
        self._waiting = TaskQueue()
        self._told: dict[int, int] = {}  # By call: the place in the queue that it last heard.
        self._cancelled: set[int] = set()
        self._model_thread: threading.Thread | None = None
        self._has_given_way = False

    def listen(self) -> None:
        for message in worker.messages(self._connection):
            if message == GIVE_WAY:
                self._give_way()
                continue
            number, call = wire.loads(message)
            with self._arrived:
                if call is None:
                    self._cancelled.add(number)
                    self._waiting.drop(number)
                else:
                    self._waiting.add(number, call)
                self._arrived.notify()
        os._exit(0)  # The link closes however the web process ends, so no worker outlives it.

    def _give_way(self) -> None:
        """Give the model's thread only the time that nothing else wants, until its task ends.

        One that is merely nice still makes each of a click's wake-ups wait for its time slice.
        """
        thread = self._model_thread
        if sys.platform == "linux" and thread and thread.native_id:
            self._has_given_way = True
            with suppress(OSError):  # It may have just ended, and some sandboxes refuse.
                os.sched_setscheduler(thread.native_id, os.SCHED_IDLE, os.sched_param(0))

    def serve(self) -> None:
        """Only root can raise a priority again. So the task after giving way gets a new thread."""
        while True:
            self._has_given_way = False
            self._model_thread = threading.Thread(target=self._run_until_it_gives_way)
            self._model_thread.start()
            self._model_thread.join()
            if not self._has_given_way:
                os._exit(1)  # It failed, and has said why.

    def _run_until_it_gives_way(self) -> None:
        while True:
            with self._arrived:
                self._arrived.wait_for(lambda: self._waiting)
            if self._has_given_way:
                return
            self._backend.models.reset_memory_budgets()
            self._run_next(lambda waiting: True)

    def _run_next(self, may_run: Callable[[Waiting], bool]) -> bool:
        """Run the first such call with any that can join it, and say whether there was one."""
        with self._arrived:
            first = next(filter(may_run, self._waiting), None)
            if first is None:
                return False
            self._waiting.take(first)
            batch = Batch(first.number, first.call)
            for waiting in filter(may_run, self._waiting):
                if batch.admit(waiting.number, waiting.call):
                    self._waiting.take(waiting)
        self._run(batch)
        return True

    def _tell_places(self) -> None:
        """Tell each person who is waiting where they stand, whenever that changes."""
        with self._arrived:
            asked = [waiting for waiting in self._waiting if waiting.call.person is not None]
        places = {waiting.number: place for place, waiting in enumerate(asked, 1)}
        for number, place in places.items():
            if self._told.get(number) != place:
                remark = "you are next" if place == 1 else f"number {place} in the queue"
                progress = Progress("Waiting for the model", remark=remark)
                self._connection.send_bytes(wire.dumps((number, progress)))
        self._told = places

    def _run(self, batch: Batch) -> None:
        sent_stage = ""
        sent_at = 0.0
        turn_began = time.monotonic()
        priority = batch.first.priority

        def is_somebody_elses(waiting: Waiting) -> bool:
            served = [call.person for call in batch.calls.values()]
            return waiting.priority == priority and waiting.call.person not in (None, *served)

        def report(progress: Progress) -> None:
            nonlocal sent_stage, sent_at, turn_began
            if progress.stage != sent_stage or time.monotonic() - sent_at > REPORT_SECONDS:
                sent_stage = progress.stage
                sent_at = time.monotonic()
                self._send(batch, progress)
            while self._run_next(lambda waiting: waiting.priority < priority):
                pass
            if time.monotonic() - turn_began > TURN_SECONDS and self._run_next(is_somebody_elses):
                turn_began = time.monotonic()
            self._tell_places()
            self._threads.adjust()
            if self._cancelled.issuperset(batch.calls):
                raise _Abandoned

        if self._cancelled.issuperset(batch.calls):
            return
        self._threads.adjust()
        try:
            result = batch.task.run(self._backend.using(batch.first.server), report)
            self._send(batch, Finished(result))
            return
        except _Abandoned:
            return
        except StudioError as error:
            failure = Failed(str(error))
        except Exception as error:
            with suppress(OSError):  # The log's disk may be what is full.
                traceback.print_exc()
            failure = Failed(_reason(error))
        if batch.shared:  # One person's fault must not be the others', and less may fit in memory.
            for number, call in batch.calls.items():
                self._run(Batch(number, call))
        else:
            self._send(batch, failure)

    def _send(self, batch: Batch, event: Event) -> None:
        for reply in batch.split(event):
            self._connection.send_bytes(wire.dumps(reply))


def main() -> None:
    dispatcher = Dispatcher(worker.connect())
    threading.Thread(target=dispatcher.listen, daemon=True).start()
    dispatcher.serve()


if __name__ == "__main__":
    main()
