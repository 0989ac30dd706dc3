"""Let work that can wait step aside for clicks, with which it shares one interpreter."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_WAIT_SECONDS = 0.1  # So that a room which never pauses slows that work down, and does not stop it.


class Clicks:
    def __init__(self) -> None:
        self._open, self._changed = 0, threading.Condition()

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

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._open, LONGEST_WAIT_SECONDS)
