"""How much one caller may ask, and who goes first: clicks, then pages, then all other work.

Each limit is far above honest use.
"""

import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from fast_core.data import Progress
from fast_core.errors import Busy, StudioError

JOINS_A_MINUTE = 1_200  # From one address, which a whole lecture hall may share.
VOTES_A_MINUTE = 600  # By one person.
VIEWS_A_MINUTE = 600  # By one person: their screen, history, profile and so on.
PROFILE_WAIT_SECONDS = 3  # For a page's turn to have its profile fitted.
ANSWERS_A_PERSON = 8  # Being written or waiting to be.
ANSWERS_IN_ALL = 32
CALLERS_HELD = 50_000

LONGEST_WAIT_SECONDS = 0.1  # So that clicks which never pause slow that work, and do not stop it.
CROWD_SECONDS = 1.0  # How long a crowd is taken to last after its last round.


class TooMany(StudioError):
    status = 429


class Rate:
    """Counts each caller's requests in a minute that starts with their first."""

    def __init__(self, most: int, refusal: str) -> None:
        self._most = most
        self._refusal = refusal
        self._lock = threading.Lock()
        self._counts: TTLCache[Hashable, list[int]] = TTLCache(CALLERS_HELD, 60, time.monotonic)

    def count(self, caller: Hashable) -> None:
        with self._lock:
            used = self._counts.setdefault(caller, [0])
            used[0] += 1  # In place, as assigning would start the minute again.
            if used[0] > self._most:
                raise TooMany(
                    f"{self._refusal}: the limit is {self._most} a minute. "
                    "Wait a moment and try again."
                )


class AnswersUnderWay:
    """Counts the answers that are being written or waiting to be."""

    def __init__(self) -> None:
        self._by_person = Counter[int]()
        self._lock = threading.Lock()

    def any(self) -> bool:
        return bool(self._by_person)

    @contextmanager
    def one_more(self, person_id: int) -> Iterator[None]:
        with self._lock:
            theirs = self._by_person[person_id]
            if theirs >= ANSWERS_A_PERSON or self._by_person.total() >= ANSWERS_IN_ALL:
                raise TooMany(
                    f"Too many answers are waiting: the limit is {ANSWERS_A_PERSON} a person and "
                    f"{ANSWERS_IN_ALL} in all. Try again in a moment."
                )
            self._by_person[person_id] += 1
        try:
            yield
        finally:
            with self._lock:
                self._by_person -= Counter([person_id])


class Clicks:
    def __init__(self) -> None:
        self._open = 0
        self._crowded_until = 0.0
        self._changed = threading.Condition()
        self._views = Rate(VIEWS_A_MINUTE, "You are asking for pages too often")
        self._fitting = threading.Lock()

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

    @contextmanager
    def viewing(self, person_id: int) -> Iterator[None]:
        """Wrap the work for a person's page."""
        self._views.count(person_id)
        with self.serving():
            yield

    @contextmanager
    def fitting(self, person_id: int) -> Iterator[None]:
        """Wrap the work for a page that fits a profile. These take turns, or are told to wait."""
        with self.viewing(person_id):
            if not self._fitting.acquire(timeout=PROFILE_WAIT_SECONDS):
                raise Busy
            try:
                yield
            finally:
                self._fitting.release()

    def note_crowd(self) -> None:
        self._crowded_until = time.monotonic() + CROWD_SECONDS

    def give_way(self, progress: Progress) -> None:
        """Wait for whoever is being served. This is the report of work that can wait."""
        if time.monotonic() < self._crowded_until:  # Then the gaps between rounds are needed too.
            time.sleep(LONGEST_WAIT_SECONDS)
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._open, LONGEST_WAIT_SECONDS)
