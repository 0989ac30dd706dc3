"""Run the answers that several people are waiting for as one batch, and tell each of their own.

A step of decoding costs little more for a few rows than for one.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeGuard

from annotation.runtime.streaming import Event, Finished
from annotation.runtime.tasks import Task, Write
from annotation.runtime.worker import Call
from fast_core.data import Drafts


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
