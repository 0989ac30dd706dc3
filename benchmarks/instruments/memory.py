"""Watch the memory of this process and its children."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def peak_memory() -> Iterator[Callable[[], int]]:
    """Yields a function that gives the largest total resident size seen so far, in bytes."""
    peak = 0
    stop = threading.Event()

    def watch() -> None:
        nonlocal peak
        me = psutil.Process()
        while not stop.wait(0.25):
            with suppress(psutil.Error):
                processes = [me, *me.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in processes))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        stop.set()
