"""The web process's end of the model workers: it starts them, sends them tasks, and waits."""

import itertools
import os
import queue
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from annotation.runtime import tasks, wire
from annotation.runtime.options import Options
from annotation.runtime.tasks import Task
from annotation.runtime.wire import Event, Failed, Finished
from fast_core.data import Machine, Progress, Report, silent
from fast_core.errors import StudioError
from fast_core.models.engine import EngineFacts, Server

if TYPE_CHECKING:
    from annotation.runtime.cluster import Cluster

ADDRESS_VARIABLE = "FAST_STUDIO_WORKER_ADDRESS"
KEY_VARIABLE = "FAST_STUDIO_WORKER_KEY"

Result = TypeVar("Result")
Inboxes = dict[int, queue.SimpleQueue[Event]]  # By the number of the call that waits on each.

GIVE_WAY = b"give way"
QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "OPENBLAS_THREAD_TIMEOUT": "4",  # NumPy's idle threads would otherwise spin against torch's.
}

VISIBLE = "CUDA_VISIBLE_DEVICES"
GPU_QUERY = ["nvidia-smi", "--query-gpu=uuid,name", "--format=csv,noheader"]


def connect() -> Connection:
    """The worker's end."""
    return Client(os.environ.pop(ADDRESS_VARIABLE), authkey=os.environ.pop(KEY_VARIABLE).encode())


def messages(connection: Connection) -> Iterator[bytes]:
    """Every whole message, until the other end closes or dies."""
    with suppress(EOFError, OSError):
        while True:
            yield connection.recv_bytes()


class Link:
    """The web process's end. Sending never waits, not even for the worker to start."""

    def __init__(self) -> None:
        key = secrets.token_hex()
        self._listener = Listener(authkey=key.encode())
        self.environment = {ADDRESS_VARIABLE: str(self._listener.address), KEY_VARIABLE: key}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send(self, message: bytes) -> None:
        self._outbox.put(message)

    def serve(self, worker: subprocess.Popen[bytes], receive: Callable[[bytes], None]) -> None:
        """Pass messages both ways, from threads that end when the worker does."""
        threading.Thread(target=self._read, args=(receive,), daemon=True).start()
        threading.Thread(target=self._end_with, args=(worker,), daemon=True).start()

    def _read(self, receive: Callable[[bytes], None]) -> None:
        try:
            with self._listener:
                connection = self._listener.accept()
        except (EOFError, OSError):  # The worker died before it connected.
            return
        writer = threading.Thread(target=self._write, args=(connection,), daemon=True)
        writer.start()
        with connection:
            for message in messages(connection):
                receive(message)
            writer.join()

    def _write(self, connection: Connection) -> None:
        with suppress(OSError):  # A dead worker is reported by the wait for its reply.
            while (message := self._outbox.get()) is not None:
                connection.send_bytes(message)

    def _end_with(self, worker: subprocess.Popen[bytes]) -> None:
        worker.wait()
        self._outbox.put(None)
        with suppress(OSError):  # Nothing else wakes an `accept` that is still waiting.
            Client(self.environment[ADDRESS_VARIABLE]).close()


class Priority(IntEnum):
    """Lower runs first."""

    INSTANT = -1  # For tasks that take no time, whoever asks.
    TYPED = 0
    SHARED = 1
    TUNING = 2
    IDLE = 3


@dataclass(frozen=True)
class Call(Generic[Result]):
    task: Task[Result]
    priority: int
    server: Server | None = None
    person: int | None = None  # Who is waiting for it. People take turns.


class Stopped(StudioError):
    """The worker's process ended in the middle of a call."""


class Worker:
    width = 1  # How many tasks it runs at once.

    def __init__(self, log: Path, environment: Mapping[str, str] | None = None) -> None:
        self._log = log
        self._environment = dict(environment or {})
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._process: subprocess.Popen[bytes] | None = None
        self._inboxes: Inboxes = {}
        self._link: Link

    def call(self, call: Call[Result], report: Report) -> Result:
        """Run a task and wait for its result. If `report` raises, the task is cancelled."""
        inbox: queue.SimpleQueue[Event[Result]] = queue.SimpleQueue()
        with self._lock:
            process = self._running_process()
            number = next(self._numbers)
            inboxes = self._inboxes  # A new process gets new ones, and a new link.
            link = self._link
            inboxes[number] = inbox
        link.send(wire.dumps((number, call)))
        try:
            return _wait(process, inbox, report)
        except BaseException:
            link.send(wire.dumps((number, None)))  # This cancels it.
            raise
        finally:
            del inboxes[number]

    def give_way(self) -> None:
        """Let people who are voting go before the task under way. The next task starts afresh."""
        if self._inboxes:
            self._link.send(GIVE_WAY)

    def _running_process(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self._inboxes = {}
            self._link = Link()
            self._process = _start(self._log, self._environment | self._link.environment)
            self._link.serve(self._process, partial(_deliver, self._inboxes))
        return self._process

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.wait()


def _start(log: Path, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    """Start the worker. `multiprocessing.Process` would run a caller's own script again in it."""
    # With -P and this path the worker runs our code, whatever lies in the current folder.
    folders = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, folders))
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as log_file:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "annotation.runtime.worker_process"],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            env=QUIET | os.environ | environment | {"PYTHONPATH": path},
            # In a group of its own, on either kind of system, as Ctrl+C is the web process's.
            process_group=0 if os.name == "posix" else None,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


def _wait(
    process: subprocess.Popen[bytes], inbox: queue.SimpleQueue[Event[Result]], report: Report
) -> Result:
    progress = Progress("Waiting for the model")
    while True:
        try:
            event = inbox.get(timeout=0.5)
        except queue.Empty:
            if process.poll() is not None:
                raise Stopped(
                    f"The model worker stopped (exit code {process.returncode}), perhaps for lack "
                    "of memory. No label was lost. Try again, or choose a smaller model with "
                    "--model."
                ) from None
            event = progress  # Reporting it again gives the caller a chance to cancel.
        if isinstance(event, Finished):
            return event.result
        if isinstance(event, Failed):
            raise StudioError(event.message)
        progress = event
        report(progress)


def _deliver(inboxes: Inboxes, message: bytes) -> None:
    """Hand one of the worker's events to the call that waits for it."""
    number, event = wire.loads(message)
    if (inbox := inboxes.get(number)) is not None:
        inbox.put(event)


def cards() -> list[str]:
    """Name the GPUs to use as CUDA does. It asks the driver, as this process has no torch.

    Unless the user has named some, they are those of the first one's kind, since all run one model.
    """
    if VISIBLE in os.environ:
        return [card for card in os.environ[VISIBLE].split(",") if card]
    try:
        listing = subprocess.run(GPU_QUERY, capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return []
    kinds = dict(line.split(", ", 1) for line in listing.stdout.splitlines() if ", " in line)
    first_kind = next(iter(kinds.values()), None)
    return [card for card, kind in kinds.items() if kind == first_kind]


class Workers:
    """Each starts when it is first needed, so a lone user loads one model."""

    def __init__(
        self, log: Path, cards: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self.width = len(cards)
        workers = [Worker(log, {**(environment or {}), VISIBLE: card}) for card in cards]
        self._calls = dict.fromkeys(workers, 0)  # Those under way.
        self._lock = threading.Lock()

    def call(self, call: Call[Result], report: Report) -> Result:
        """Run a task on the least busy GPU."""
        with self._lock:
            worker = min(self._calls, key=lambda worker: self._calls[worker])
            self._calls[worker] += 1
        try:
            return worker.call(call, report)
        finally:
            with self._lock:
                self._calls[worker] -= 1

    def give_way(self) -> None:
        for worker in self._calls:
            worker.give_way()

    def close(self) -> None:
        for worker in self._calls:
            worker.close()


def _cluster(address: str) -> "Cluster":
    try:
        from annotation.runtime.cluster import Cluster
    except ImportError:
        raise StudioError(
            '--ray needs Ray. Install it with `pip install ".[ray]"` in the checkout.'
        ) from None
    return Cluster(address)


def _local_workers(log: Path, scratch: Path) -> Worker | Workers:
    gpus = cards()
    environment = {"TMPDIR": str(scratch)}
    return Workers(log, gpus, environment) if len(gpus) > 1 else Worker(log, environment)


class ModelHost:
    """The local workers or a Ray cluster, and what it has said about itself so far."""

    def __init__(self, log: Path, scratch: Path, ray_address: str | None = None) -> None:
        self.worker = _cluster(ray_address) if ray_address else _local_workers(log, scratch)
        self.machine: Machine | None = None
        self.engines: dict[Options, EngineFacts] = {}  # The one that answers under each.

    def close(self) -> None:
        self.worker.close()


@dataclass(frozen=True)
class ModelClient:
    """One caller's use of the host: which models, how urgently, and where progress goes."""

    host: ModelHost
    options: Options
    report: Report = silent
    priority: Priority = Priority.SHARED
    person: int | None = None  # Whose typed prompt it is.

    def run(self, task: tasks.Task[Result], report: Report | None = None) -> Result:
        """Run a task in the worker and wait for its result."""
        priority = Priority.INSTANT if task.instant else self.priority
        call = Call(task, int(priority), self.options.server, self.person)
        return self.host.worker.call(call, report or self.report)

    def for_job(self, report: Report, priority: Priority = Priority.SHARED) -> Self:
        """The same models, for a job that reports to its own log and not to this caller."""
        return replace(self, report=report, priority=priority)

    @property
    def without_server(self) -> Self:
        return replace(self, options=replace(self.options, server=None))

    @property
    def machine(self) -> Machine:
        if self.host.machine is None:
            self.host.machine = self.run(tasks.DescribeMachine())
        return self.host.machine

    @property
    def engine(self) -> EngineFacts:
        """The engine that answers: the server's if there is one, or else this machine's."""
        options = self.options
        if options not in self.host.engines:
            name = "" if options.server else options.model or self.machine.default_model
            self.host.engines[options] = self.engine_of(name)
        return self.host.engines[options]

    def engine_of(self, model: str) -> EngineFacts:
        return self.run(tasks.DescribeEngine(model))

    @property
    def model(self) -> str:
        """The language model that discovers, judges and writes with no adapter."""
        return self.engine.name

    @property
    def tuned_model(self) -> str:
        """The language model that adapters are trained for."""
        return self.without_server.engine.adapts or self.machine.tuned_model

    @property
    def other_tuned_model(self) -> str:
        """The same if the engine that answers cannot run its adapters, and otherwise empty."""
        return "" if self.engine.adapts == self.tuned_model else self.tuned_model

    def device_of(self, model: str) -> str:
        return self.engine_of(model).device

    @property
    def model_and_device(self) -> str:
        return f"{self.model} on {self.device_of(self.model)}"

    @property
    def capable(self) -> bool:
        """Whether `model` is taken to be strong enough to judge features."""
        return bool(self.options.server) or self.machine.capable
