"""What each person has been shown and has said, kept in memory so that a click reads no labels.

Only this process writes the study. A caller holds the person's turn, and memory changes only after a commit.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np
from cachetools import LRUCache

from fast_core.data import Choice
from fast_core.reward.farm import TIE, Choices
from storage import labels
from storage.labels import Reason, Showing
from storage.questions import Questionnaire
from storage.study import Study

PEOPLE_HELD = 2_000


class Trails:
    def __init__(self, study: Study) -> None:
        self._study, self._lock = study, threading.Lock()
        self.forget()

    def forget(self) -> None:
        """After labels were added or removed in any other way. A read that is under way fills the old memory."""
        self._held: LRUCache[int, list[Showing]] = LRUCache(PEOPLE_HELD)

    def of(self, person_id: int) -> list[Showing]:
        with self._lock:
            held = self._held
            if person_id in held:
                return held[person_id]
        trail = labels.showings(self._study, person_id)
        with self._lock:
            return held.setdefault(person_id, trail)

    @contextmanager
    def _changing(self, person_id: int) -> Iterator[list[Showing]]:
        """After a write that failed, only the study knows what stands."""
        try:
            yield self.of(person_id)
        except BaseException:
            self.forget()
            raise

    def show(self, person_id: int, response_ids: list[int], reason: Reason) -> Showing:
        with self._changing(person_id) as trail:
            trail.append(labels.show(self._study, person_id, response_ids, reason))
            return trail[-1]

    def label(
        self,
        person_id: int,
        showing: Showing,
        choice: Choice | Literal["undone"],
        chosen_index: int | None = None,
        comment: str = "",
        seconds: float | None = None,
    ) -> None:
        with self._changing(person_id) as trail:
            place = trail.index(showing)
            turn = labels.add(self._study, person_id, showing.id, choice, chosen_index, comment, seconds)
            standing = None if choice == "undone" else choice
            trail[place] = replace(showing, turn=turn, choice=standing, chosen_index=chosen_index, comment=comment)


def current(trail: Sequence[Showing]) -> list[Showing]:
    """One label for each set of responses, oldest showing first, as in the view `current_labels`."""
    given = sorted((s for s in trail if s.choice and s.reason != "check"), key=lambda s: (s.choice != "skip", s.turn))
    return sorted({tuple(sorted(s.response_ids)): s for s in given}.values(), key=lambda s: s.id)


def choices(trail: Sequence[Showing], questionnaire: Questionnaire, person_id: int) -> Choices:
    """What `labels.choices` gives for this person, with no query."""
    place = questionnaire.place
    own = [s for s in current(trail) if s.choice != "skip" and all(i in place for i in s.response_ids)]
    shown = np.full((len(own), max((len(s.response_ids) for s in own), default=2)), -1)
    for row, showing in zip(shown, own, strict=True):
        row[: len(showing.response_ids)] = [place[i] for i in showing.response_ids]
    return Choices(
        shown,
        np.array([TIE if s.chosen_index is None else s.chosen_index for s in own], dtype=int),
        np.full(len(own), person_id),
        questionnaire.groups[shown[:, 0]],
        np.array([s.reason not in labels.PICKED_FOR_DOUBT for s in own], dtype=bool),
        np.array([s.turn for s in own], dtype=int),
    )
