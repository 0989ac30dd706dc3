"""The web process's end of the model worker: start it when needed, call it, notice when it dies."""

import itertools
import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from annotation.runtime import wire
from fast_core.data import Progress, Report
from fast_core.errors import StudioError
from fast_core.models.served import Server

QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "OPENBLAS_THREAD_TIMEOUT": "4",  # NumPy's idle threads would otherwise spin against torch's.
}


class Priority(IntEnum):
    """Lower runs first."""

    TYPED = 0
    SHARED = 1
    TUNING = 2
    IDLE = 3


@dataclass(frozen=True)
class Call:
    task: str
    arguments: tuple
    priority: int
    server: Server | None = None
    folders: tuple[str, ...] = ()  # Those among the arguments that the task reads, or makes if they are not there.


class Stopped(StudioError):
    pass


class Worker:
    width = 1  # How many tasks it runs at once.

    def __init__(self, log: Path) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._process: subprocess.Popen[bytes] | None = None
        self._inboxes: dict[int, queue.SimpleQueue[tuple[str, Any]]] = {}

    def call(self, call: Call, report: Report) -> Any:
        """Run a task and wait for its result. If `report` raises, the task is cancelled."""
        inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        with self._lock:
            process, inboxes, number = self._start(), self._inboxes, next(self._numbers)
            inboxes[number] = inbox
        self._send(process, (number, call))
        latest = Progress("Waiting for the model")
        try:
            while True:
                try:
                    kind, value = inbox.get(timeout=0.5)
                except queue.Empty:
                    if process.poll() is not None:
                        raise Stopped(
                            f"The model worker stopped (exit code {process.returncode}), perhaps for lack of "
                            "memory. No label was lost. Try again, or choose a smaller model with --model."
                        ) from None
                    kind, value = "progress", latest  # Gives the caller a chance to cancel.
                if kind == "result":
                    return value
                if kind == "error":
                    raise StudioError(value)
                report(latest := value)
        except BaseException:
            self._send(process, (number, None))
            raise
        finally:
            del inboxes[number]

    def _send(self, process: subprocess.Popen[bytes], message: tuple) -> None:
        line = wire.dumps(message)
        assert process.stdin
        with suppress(OSError, ValueError):  # A dead worker is reported by the wait for its reply.
            process.stdin.write(line)  # A buffered writer takes a whole line under its own lock.
            process.stdin.flush()

    def _start(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self._log.parent.mkdir(exist_ok=True)
            # With -P and this path the worker runs our code, whatever lies in the current folder.
            path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "annotation.runtime.worker_process"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=QUIET | os.environ | {"PYTHONPATH": path},
                    process_group=0 if os.name == "posix" else None,  # Ctrl+C is the web process's to handle.
                )
            _give_way(self._process.pid)
            self._inboxes = {}
            threading.Thread(target=_deliver, args=(self._process, self._inboxes), daemon=True).start()
        return self._process

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.wait()
                assert self._process.stdin
                with suppress(OSError):
                    self._process.stdin.close()


def _give_way(pid: int) -> None:
    """Clicks come first. A process that is merely nice still finishes its time slice at each of a click's wake-ups."""
    if os.name == "posix":
        os.setpriority(os.PRIO_PROCESS, pid, min(os.nice(0) + 10, 19))
    if sys.platform == "linux":
        with suppress(OSError):  # Some sandboxes refuse.
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


def _deliver(process: subprocess.Popen[bytes], inboxes: dict[int, queue.SimpleQueue]) -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            if line.endswith(b"\n"):  # A worker that is killed may leave half a line.
                number, kind, value = wire.loads(line)
                if (inbox := inboxes.get(number)) is not None:
                    inbox.put((kind, value))
