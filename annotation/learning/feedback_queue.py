"""The people whose feedback waits for a model. While the app runs, a thread takes them in turn."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fast_core.data import Progress, Report
from fast_core.errors import Cancelled, StudioError

log = logging.getLogger(__name__)


class FeedbackQueue:
    """It is lost at a stop. Whatever next reads a person's feedback puts them back if need be."""

    def __init__(self) -> None:
        self.failure = ""  # Why the last piece of work failed, if it did.
        self._waiting: dict[int, None] = {}  # In order.
        self._changed = threading.Condition()
        self._stopped = False

    def add(self, person_id: int) -> None:
        with self._changed:
            self._waiting[person_id] = None
            self._changed.notify()

    @contextmanager
    def running(self, work: Callable[[int, Report], None]) -> Iterator[None]:
        self._stopped = False
        thread = threading.Thread(target=self._run, args=(work,))
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._stopped = True
                self._changed.notify()
            thread.join()

    def _unless_stopped(self, progress: Progress) -> None:
        if self._stopped:
            raise Cancelled("Cancelled.")

    def _run(self, work: Callable[[int, Report], None]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopped)
                if self._stopped:
                    return
                person_id = next(iter(self._waiting))
                del self._waiting[person_id]
            try:
                work(person_id, self._unless_stopped)
                self.failure = ""
            except Cancelled:
                pass
            except Exception as error:
                if self.failure != str(error):  # Once, and not for each of thousands of people.
                    is_expected = isinstance(error, StudioError)
                    log.warning(
                        "Could not learn from feedback: %s", error, exc_info=not is_expected
                    )
                self.failure = str(error)
