"""What has been worked out from a study, kept in memory until its inputs change."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from annotation.learning import fingerprints
from annotation.learning.analysis import Analysis, Scored
from fast_core.data import Progress, Report, silent
from fast_core.errors import Unavailable
from storage.questions import Questionnaire


class Caches:
    """`steps` fills these. Anybody may read them without a lock, as both values are immutable."""

    def __init__(self, give_way: Report = silent) -> None:
        self.scored: Scored | None = None
        self.analysis: Analysis | None = None
        self.written_for: Questionnaire | None = None  # Its bare prompts have been tried.
        self.ahead_of_need = False  # Set while pages are up: none of them should wait for a step.
        self.give_way = give_way  # A refit reports here, to let more urgent work go first.
        self.fitting = threading.Lock()
        self._preparing = threading.RLock()

    @contextmanager
    def preparing(self, report: Report) -> Iterator[None]:
        """Let one caller at a time change the features and scores.

        The others keep reporting while they wait, and so can be cancelled.
        """
        while not self._preparing.acquire(timeout=0.3):
            report(Progress("Waiting for the features"))
        try:
            yield
        finally:
            self._preparing.release()

    def ready(self) -> Analysis:
        """The latest analysis, for a page that must not wait for a model."""
        if self.analysis is None:
            raise Unavailable(
                "The features are not ready yet. Picking works meanwhile; this page will follow."
            )
        return self.analysis

    def what_changed(self, fingerprint: str | None) -> list[str]:
        """Why a result is out of date; empty if it is not, or has no fingerprint."""
        analysis = self.analysis  # It follows the study within seconds, and is at hand.
        if not (fingerprint and analysis):
            return []
        return fingerprints.what_changed(fingerprint, analysis.fingerprint)
