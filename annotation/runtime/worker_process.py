"""The model worker: the only process that imports torch. It takes plain data and returns plain data.

There is one thread of model work. Whenever a task reports progress, any more urgent task runs to its
end right there, so a typed prompt waits for one training step and not for the whole job.
"""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from annotation.runtime import wire
from annotation.runtime.worker import Call
from fast_core.data import Progress
from fast_core.errors import StudioError
from fast_core.models.loaded import Models
from fast_core.tuning import generation, rft


def _run_method(*arguments: Any) -> Any:
    from fast_core.evaluation.comparison.running import run  # Only a benchmark needs the baselines.

    return run(*arguments)


TASKS: dict[str, Callable[..., Any]] = {
    "machine": lambda models, report: models.machine,
    "served_name": Models.served_name,
    "embed": Models.embed,
    "judge": Models.judge,
    "choose": Models.choose,
    "context": Models.context,
    "complete": Models.complete,
    "tune": rft.tune,
    "write": generation.write,
    "sample_many": generation.sample_many,
    "best_of": generation.best_of,
    "run_method": _run_method,
    "prompt_size": generation.prompt_size,
}
REPORT_SECONDS = 0.1


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError) or any(words in str(error) for words in ("allocate memory", "out of memory")):
        return "The model worker ran out of memory. No label was lost. Choose a smaller model with --model."
    return f"The model failed ({type(error).__name__}: {error}). See logs/worker.log."


class Cancelled(BaseException):
    """Not an Exception, so that no library's error handling swallows it."""


class Dispatcher:
    def __init__(self, replies: IO[bytes]) -> None:
        self._replies = replies
        self._models = Models()
        self._arrived = threading.Condition()
        self._waiting: list[tuple[int, int, Call]] = []
        self._cancelled: set[int] = set()

    def listen(self) -> None:
        for line in sys.stdin.buffer:
            number, call = wire.loads(line)
            with self._arrived:
                if call is None:
                    self._cancelled.add(number)
                else:
                    self._waiting.append((call.priority, number, call))
                self._arrived.notify()
        os._exit(0)  # The pipe closes however the web process ends, so no worker outlives it.

    def serve(self) -> None:
        while True:
            with self._arrived:
                self._arrived.wait_for(lambda: self._waiting)
            self._models.regain_room()
            self._run_waiting(sys.maxsize)

    def _run_waiting(self, more_urgent_than: int) -> None:
        while True:
            with self._arrived:
                if not self._waiting or min(self._waiting)[0] >= more_urgent_than:
                    return
                self._waiting.sort()
                request = self._waiting.pop(0)
            self._run(*request)

    def _run(self, priority: int, number: int, call: Call) -> None:
        stage, sent_at = "", 0.0

        def report(progress: Progress) -> None:
            nonlocal stage, sent_at
            if progress.stage != stage or time.monotonic() - sent_at > REPORT_SECONDS:
                stage, sent_at = progress.stage, time.monotonic()
                self._send(number, "progress", progress)
            self._run_waiting(priority)
            if number in self._cancelled:
                raise Cancelled

        try:
            if number not in self._cancelled:
                self._send(number, "result", TASKS[call.task](self._models.using(call.server), *call.arguments, report))
        except Cancelled:
            pass
        except StudioError as error:
            self._send(number, "error", str(error))
        except Exception as error:
            with suppress(OSError):  # The log's disk may be what is full.
                traceback.print_exc()
            self._send(number, "error", _reason(error))

    def _send(self, number: int, kind: str, value: object) -> None:
        self._replies.write(wire.dumps((number, kind, value)))
        self._replies.flush()


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints goes to the log, not into the pipe.
    dispatcher = Dispatcher(replies)
    threading.Thread(target=dispatcher.listen, daemon=True).start()
    dispatcher.serve()


if __name__ == "__main__":
    main()
