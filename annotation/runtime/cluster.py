"""A Ray cluster in the model worker's place. Each actor holds an ordinary worker, so the same job code runs on it.

A task takes plain data and returns plain data, and only this process writes the study. So when an actor is
lost its task is simply run again on another, and nothing is lost or doubled.
"""

import itertools
import logging
import socket
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from annotation.runtime import wire
from annotation.runtime.worker import Call, Stopped, Worker
from fast_core.data import Progress, Report
from fast_core.errors import Cancelled, StudioError

TRIES, SHUNNED_SECONDS, START_SECONDS = 4, 30.0, 60.0
Files = dict[str, bytes]


def _files(folder: Path) -> Files:
    return {file.name: file.read_bytes() for file in folder.glob("*")}


def _fill(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / Path(name).name).write_bytes(content)


def _moved(value: Any, places: dict[str, str]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_moved(item, places) for item in value)
    return places.get(value, value) if isinstance(value, str) else value


class _Holder:
    """The actor. It shares no disk with the study, so a call's folders travel with it."""

    def __init__(self) -> None:
        self._worker = Worker(Path(tempfile.gettempdir(), "fast-studio", "worker.log"))
        self._progress: dict[int, Progress] = {}
        self._cancelled: set[int] = set()

    def run(self, number: int, line: bytes, folders: dict[str, Files]) -> tuple[str, Any, dict[str, Files]]:
        def report(progress: Progress) -> None:
            if number in self._cancelled:
                raise Cancelled("Cancelled.")
            self._progress[number] = progress

        call = wire.loads(line)
        with tempfile.TemporaryDirectory() as scratch:
            here = {folder: str(Path(scratch, str(i))) for i, folder in enumerate(folders)}
            for folder, files in folders.items():
                _fill(Path(here[folder]), files)
            try:
                moved = Call(call.task, _moved(call.arguments, here), call.priority, call.server)
                result = wire.dumps(self._worker.call(moved, report))
            except StudioError as error:
                return "stopped" if isinstance(error, Stopped) else "error", str(error), {}
            finally:
                self._progress.pop(number, None)
            return "result", result, {folder: _files(Path(here[folder])) for folder in folders if not folders[folder]}

    def progress(self, number: int) -> bytes:
        return wire.dumps(self._progress.get(number, Progress("Waiting for the model")))

    def cancel(self, number: int) -> None:
        self._cancelled.add(number)


@dataclass
class _Seat:
    actor: Any
    calls: int = 0
    failed_at: float = -SHUNNED_SECONDS


def _connect(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":  # Ray itself would keep trying for minutes.
            socket.create_connection((host, int(port)), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise StudioError(
            f"Could not reach a Ray cluster at {address} ({error}). Give the HOST:PORT that `ray start --head` printed."
        ) from None


def _shares(nodes: Sequence[dict]) -> list[dict[str, float]]:
    """An actor for each GPU, or where there is none, for each node that offers CPUs."""
    offers = [node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU")]
    on_gpus = [{"num_gpus": 1, "num_cpus": o["CPU"] // o["GPU"]} for o in offers for _ in range(int(o.get("GPU", 0)))]
    return on_gpus or sorted(({"num_cpus": offer["CPU"]} for offer in offers), key=lambda share: -share["num_cpus"])


class Cluster:
    def __init__(self, address: str) -> None:
        _connect(address)
        holder: Any = ray.remote(max_restarts=-1, max_concurrency=64)(_Holder)
        actors = [holder.options(**share).remote() for share in _shares(ray.nodes())]
        greetings = [actor.progress.remote(0) for actor in actors]
        started = ray.wait(greetings, num_returns=len(actors), timeout=START_SECONDS)[0] if actors else []
        # An actor on a node that other work holds would wait for ever. Ray drops it with its last handle.
        self._seats = [_Seat(actor) for actor, greeting in zip(actors, greetings, strict=True) if greeting in started]
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self.width = len(self._seats)
        if not self._seats:
            self.close()
            raise StudioError(f"The Ray cluster at {address} has no free node. Start one, or stop what uses them.")

    def call(self, call: Call, report: Report) -> Any:
        for _ in range(TRIES):
            with self._lock:
                now = time.monotonic()
                seat = min(self._seats, key=lambda seat: (now - seat.failed_at < SHUNNED_SECONDS, seat.calls))
                seat.calls += 1
            try:
                return self._call_on(seat.actor, call, report)
            except (RayError, Stopped) as error:
                seat.failed_at, reason = time.monotonic(), str(error).strip().splitlines()[-1]
                report(Progress("A Ray worker was lost; its task starts again"))
                time.sleep(2)
            finally:
                with self._lock:
                    seat.calls -= 1
        raise StudioError(f"The Ray workers failed {TRIES} times. Each needs this version of FaST Studio. ({reason})")

    def _call_on(self, actor: Any, call: Call, report: Report) -> Any:
        number = next(self._numbers)
        running = actor.run.remote(number, wire.dumps(call), {folder: _files(Path(folder)) for folder in call.folders})
        try:
            latest, asked = Progress("Waiting for a Ray worker"), actor.progress.remote(number)
            while not ray.wait([running], timeout=0.15)[0]:
                if ray.wait([asked], timeout=0)[0]:
                    latest, asked = wire.loads(ray.get(asked)), actor.progress.remote(number)
                report(latest)
        except BaseException:
            with suppress(RayError):
                actor.cancel.remote(number)
            raise
        kind, value, made = ray.get(running)
        if kind != "result":
            raise (Stopped if kind == "stopped" else StudioError)(value)
        for folder in call.folders:
            if folder in made:
                _fill(Path(folder), made[folder])
        return wire.loads(value)

    def close(self) -> None:
        for seat in self._seats:
            ray.kill(seat.actor)
        ray.shutdown()
