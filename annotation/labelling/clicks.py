"""Let work that can wait step aside for clicks, with which it shares one interpreter."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fast_core.data import Progress

LONGEST_WAIT_SECONDS = 0.1  # So that clicks which never pause slow that work, and do not stop it.


class Clicks:
    def __init__(self) -> None:
        self._open = 0
        self._changed = threading.Condition()

    @contextmanager
    def serving(self) -> Iterator[None]:
        with self._changed:
            self._open += 1
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    def give_way(self, progress: Progress) -> None:
        """Wait for the clicks being served. This is the report of work that can wait."""
        with self._changed:
            self._changed.wait_for(lambda: not self._open, LONGEST_WAIT_SECONDS)
