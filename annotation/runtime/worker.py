"""The web process's end of the model workers: start one for each GPU, call it, notice its death."""

import itertools
import os
import queue
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Generic, TypeVar

from annotation.runtime import wire
from annotation.runtime.tasks import Task
from annotation.runtime.wire import Event, Failed, Finished
from fast_core.data import Progress, Report
from fast_core.errors import StudioError
from fast_core.models.engine import Server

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
