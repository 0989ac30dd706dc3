"""Turn a task that reports progress into a stream that a page or a route can pass on."""

import queue
import threading
from collections.abc import Callable, Generator
from typing import Any

from fast_core.data import Progress, Report
from fast_core.errors import Cancelled, StudioError


def events(task: Callable[[Report], Any]) -> Generator[tuple[str, Any], None, None]:
    """Run a task beside the caller, yielding its progress and then its result or its error.

    When the caller stops listening, the task is cancelled at its next report.
    """
    inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    abandoned = threading.Event()

    def report(progress: Progress) -> None:
        if abandoned.is_set():
            raise Cancelled("Cancelled.")
        if inbox.empty():  # A slow listener gets the latest progress, not a backlog.
            inbox.put(("progress", progress))

    def run() -> None:
        try:
            inbox.put(("result", task(report)))
        except StudioError as error:
            inbox.put(("error", str(error)))
        except Exception as error:
            inbox.put(("error", f"The app failed ({type(error).__name__}: {error}). Its terminal has the details."))
            raise

    threading.Thread(target=run, daemon=True).start()
    try:
        while (event := inbox.get())[0] == "progress":
            yield event
        yield event
    finally:
        abandoned.set()
