"""The running app itself: its upkeep, its state, its keys, and commands from other processes."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from annotation import commands
from annotation.operations import background, importing
from annotation.runtime import remote, streaming, wire
from annotation.runtime.jobs import Running
from annotation.workspace import Workspace
from fast_core.data import Report
from storage import people
from storage.people import Person
from storage.questions import BUILT_IN
from storage.scratch import Scratch


@dataclass(frozen=True)
class Status:
    running: list[Running]  # The jobs that serve everybody.
    failures: list[str]
    models: list[str]  # Those in use, as far as the worker has said.


class Hosting:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._study = space.study

    @property
    def folder(self) -> Path:
        return self._study.folder

    @property
    def scratch(self) -> Scratch:
        return self._study.scratch

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """While the block lasts, work that somebody waits for ends, and says why."""
        self._space.stopping = True
        try:
            yield
        finally:
            self._space.stopping = False

    @contextmanager
    def announced(self, local_url: str) -> Iterator[str]:
        """Let commands find this app while the block lasts. Yields the key that they will bear."""
        with remote.announce(self.folder, local_url) as app:
            yield app.key

    @contextmanager
    def working_ahead(self) -> Iterator[None]:
        """Keep the features, the scores, the model and the prior ready while the block lasts.

        Tuning that was interrupted goes on too.
        """
        space = self._space
        stop = threading.Event()
        arguments = (space.study, space.caches, space.jobs, space.client(), stop)
        fitting = threading.Thread(target=background.keep_fitting, args=arguments)
        space.caches.ahead_of_need = True
        fitting.start()
        try:
            space.prepare_ahead(space.client())
            commands.resume_tuning(space)
            yield
        finally:
            space.jobs.interrupt()  # Before the commands that follow them are cut off, and cancel.
            space.caches.ahead_of_need = False
            stop.set()
            fitting.join()

    def offers_choice(self) -> bool:
        """Whether the first to join may choose the questionnaire. Nothing rests on it yet."""
        settings = self._study.settings
        is_built_in = set(self._study.questionnaire.authors) == {BUILT_IN}
        is_untouched = is_built_in and settings.open and not settings.plain
        return is_untouched and not people.annotators(self._study)

    def choose_adventure(self) -> None:
        """Import it with no labels, if the choice is still open."""
        space = self._space
        if self.offers_choice():
            importing.add_adventure(space.study, space.queues.trails)
            space.prepare_ahead(space.client())

    def can_save(self) -> bool:
        return self._study.can_write()

    def is_busy(self, kind: str | None = None) -> bool:
        """Whether a job that serves everybody is under way."""
        return bool(self._space.jobs.active(kind=kind))

    def status(self) -> Status:
        engine = self._space.host.engines.get(self._space.options)
        models = [f"{engine.name} on {engine.device}"] if engine else []
        jobs = self._space.jobs
        return Status(jobs.active(), [job.message for job in jobs.failed()], models)

    def researcher(self) -> Person:
        return people.researcher(self._study)

    def person_with_secret(self, secret: str) -> Person | None:
        return people.by_secret(self._study, secret)

    def chat_key(self) -> str:
        return people.chat_key(self._study)

    def run_command(self, body: bytes) -> Generator[bytes, None, None]:
        """Run a command that another process posted, and yield its events as lines."""
        space = self._space
        call: remote.CommandCall[object] = wire.loads(body)

        def run(report: Report) -> object:
            client = replace(space.client(report), options=call.options.over(space.options))
            return commands.BY_NAME[call.name](space, client, *call.arguments, **call.keywords)

        with closing(streaming.events(run)) as events:
            yield from map(wire.dumps, events)
