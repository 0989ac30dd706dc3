"""A Ray cluster in the model worker's place. Each actor holds an ordinary worker.

A task takes plain data and returns plain data, and only this process writes the study. So when an
actor is lost its task is simply run again on another, and nothing is lost or doubled.
"""

import itertools
import logging
import socket
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError

from annotation.runtime import wire
from annotation.runtime.wire import Failed, Finished
from annotation.runtime.worker import Call, Stopped, Worker
from fast_core.data import Progress, Report
from fast_core.errors import Cancelled, StudioError

Result = TypeVar("Result")
Files = dict[str, bytes]  # A folder's contents, by file name.

TRIES = 4
SHUNNED_SECONDS = 30.0  # After a failure, an actor gets work only if all the others failed too.
START_SECONDS = 60.0


def _read_folder(folder: Path) -> Files:
    return {file.name: file.read_bytes() for file in folder.glob("*")}


def _write_folder(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / Path(name).name).write_bytes(content)


@dataclass(frozen=True)
class _Reply:
    ending: bytes  # `Finished` or `Failed`, as a line of the wire format.
    new_folders: dict[str, Files] = field(default_factory=dict)
    worker_stopped: bool = False


class _Actor:
    """Runs on a node. It shares no disk with the study, so a call's folders travel with it."""

    def __init__(self) -> None:
        self._worker = Worker(Path(tempfile.gettempdir(), "fast-studio", "worker.log"))
        self._progress: dict[int, Progress] = {}
        self._cancelled: set[int] = set()

    def run(self, number: int, line: bytes, folders: dict[str, Files]) -> _Reply:
        def report(progress: Progress) -> None:
            if number in self._cancelled:
                raise Cancelled("Cancelled.")
            self._progress[number] = progress

        call: Call = wire.loads(line)
        with tempfile.TemporaryDirectory() as scratch:
            moved = {folder: str(Path(scratch, str(i))) for i, folder in enumerate(folders)}
            for folder, files in folders.items():
                _write_folder(Path(moved[folder]), files)
            try:
                result = self._worker.call(
                    replace(call, task=call.task.with_folders(moved)), report
                )
            except StudioError as error:
                ending = wire.dumps(Failed(str(error)))
                return _Reply(ending, worker_stopped=isinstance(error, Stopped))
            finally:
                self._progress.pop(number, None)
            new_folders = {
                folder: _read_folder(Path(moved[folder]))
                for folder, files in folders.items()
                if not files
            }
            return _Reply(wire.dumps(Finished(result)), new_folders)

    def progress(self, number: int) -> bytes:
        return wire.dumps(self._progress.get(number, Progress("Waiting for the model")))

    def cancel(self, number: int) -> None:
        self._cancelled.add(number)


@dataclass
class _Seat:
    """An actor, and how it has been doing."""

    actor: ActorHandle
    calls: int = 0
    failed_at: float = -SHUNNED_SECONDS

    @property
    def shunned(self) -> bool:
        return time.monotonic() - self.failed_at < SHUNNED_SECONDS


def _connect(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":  # Ray itself would keep trying for minutes.
            socket.create_connection((host, int(port)), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise StudioError(
            f"Could not reach a Ray cluster at {address} ({error}). "
            "Give the HOST:PORT that `ray start --head` printed."
        ) from None


def _shares(nodes: Sequence[dict]) -> list[dict[str, float]]:
    """The resources of each actor: one for each GPU, or with no GPU, one for each node."""
    offers = [node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU")]
    on_gpus = []
    for offer in offers:
        for _ in range(int(offer.get("GPU", 0))):
            on_gpus.append({"num_gpus": 1, "num_cpus": offer["CPU"] // offer["GPU"]})
    largest_first = sorted((offer["CPU"] for offer in offers), reverse=True)
    return on_gpus or [{"num_cpus": cpus} for cpus in largest_first]


def _start_actors() -> list[ActorHandle]:
    """Start an actor for each share, and return those that answer in time.

    One on a node that other work holds would wait for ever. Ray drops it with its last handle.
    """
    actor_class = ray.remote(max_restarts=-1, max_concurrency=64)(_Actor)
    actors = [actor_class.options(**share).remote() for share in _shares(ray.nodes())]
    if not actors:
        return []
    greetings = [actor.progress.remote(0) for actor in actors]
    answered, _ = ray.wait(greetings, num_returns=len(actors), timeout=START_SECONDS)
    return [
        actor for actor, greeting in zip(actors, greetings, strict=True) if greeting in answered
    ]


class Cluster:
    def __init__(self, address: str) -> None:
        _connect(address)
        self._seats = [_Seat(actor) for actor in _start_actors()]
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self.width = len(self._seats)
        if not self._seats:
            self.close()
            raise StudioError(
                f"The Ray cluster at {address} has no free node. Start one, or stop what uses them."
            )

    def call(self, call: Call[Result], report: Report) -> Result:
        """Run a task on the least busy actor, and again on another if that one is lost."""
        for _ in range(TRIES):
            with self._lock:
                seat = min(self._seats, key=lambda seat: (seat.shunned, seat.calls))
                seat.calls += 1
            try:
                return self._call_on(seat.actor, call, report)
            except (RayError, Stopped) as error:
                seat.failed_at = time.monotonic()
                reason = str(error).strip().splitlines()[-1]
                report(Progress("A Ray worker was lost; its task starts again"))
                time.sleep(2)
            finally:
                with self._lock:
                    seat.calls -= 1
        raise StudioError(
            f"The Ray workers failed {TRIES} times. "
            f"Each needs this version of FaST Studio. ({reason})"
        )

    def _call_on(self, actor: ActorHandle, call: Call[Result], report: Report) -> Result:
        number = next(self._numbers)
        folders = {folder: _read_folder(Path(folder)) for folder in call.task.folders()}
        running = actor.run.remote(number, wire.dumps(call), folders)
        try:
            progress = Progress("Waiting for a Ray worker")
            next_progress = actor.progress.remote(number)
            while not ray.wait([running], timeout=0.15)[0]:
                if ray.wait([next_progress], timeout=0)[0]:
                    progress = wire.loads(ray.get(next_progress))
                    next_progress = actor.progress.remote(number)
                report(progress)
        except BaseException:
            with suppress(RayError):
                actor.cancel.remote(number)
            raise

        reply: _Reply = ray.get(running)
        ending: Finished[Result] | Failed = wire.loads(reply.ending)
        if isinstance(ending, Failed):
            raise Stopped(ending.message) if reply.worker_stopped else StudioError(ending.message)
        for folder in folders.keys() & reply.new_folders.keys():
            _write_folder(Path(folder), reply.new_folders[folder])
        return ending.result

    def give_way(self) -> None:
        """Its nodes take no time from people who are voting."""

    def close(self) -> None:
        for seat in self._seats:
            ray.kill(seat.actor)
        ray.shutdown()
