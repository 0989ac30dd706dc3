"""What can be shown, and what each person has been shown, kept in memory for the next click.

Only this process writes the study. A writer holds `study.clicking`, and memory changes only after
a commit.
"""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np
from cachetools import LRUCache

from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.reward.farm import TIE
from storage import labels
from storage.labels import Label, Presentation, Reason
from storage.questions import Questionnaire

MOST_AT_ONCE = 8

ROW = np.dtype(
    [
        ("id", "i8"),
        ("set", "i8"),  # The same for any order of the same responses.
        ("reason", "S8"),
        ("item", "i4"),  # Its row in `Items`, or -1.
        ("asked", "?"),  # Whether its question is still put to people.
        ("fitted", "?"),  # Whether a label on it counts in a profile.
        # Of its last label:
        ("turn", "i8"),
        ("choice", "S8"),  # Empty while it has none.
        ("chosen", "i2"),  # A position, or TIE.
        ("amends", "?"),
        ("undoes", "i8"),
        # The id of its last label that an undo could take back, or 0.
        ("undoable", "i8"),
    ]
)
KEPT_WHOLE = 3

PEOPLE_HELD = 2_000
NOT_SHOWN = "Not saved: that pair was not shown to you, or has left the study. Reload the page."


class NotShown(StudioError):
    param = "pair"


class Items:
    """Rows of `shown` are in the study's fixed order: every question before any comes again."""

    def __init__(self, questionnaire: Questionnaire, show: str, seed: int) -> None:
        self.questionnaire = questionnaire
        rows = _pairs(questionnaire) if show == "pairs" else _wholes(questionnaire)
        rows = rows[questionnaire.asked[rows.max(axis=1)]]
        rows = rows[np.random.default_rng(seed).permutation(len(rows))]
        owner = questionnaire.owner[rows[:, 0]]
        by_owner = np.argsort(owner, kind="stable")
        visit = np.empty(len(rows), dtype=int)  # How many of its question's items come before each.
        visit[by_owner] = np.arange(len(rows)) - np.searchsorted(owner[by_owner], owner[by_owner])
        self.shown = rows[np.argsort(visit, kind="stable")]
        self.owner = questionnaire.owner[self.shown[:, 0]]
        self.index = {frozenset(row) - {-1}: i for i, row in enumerate(self.shown.tolist())}

    def __len__(self) -> int:
        return len(self.shown)

    def differences(self, z: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """z(one) - z(next) for neighbours in these items, and which item each came from."""
        shown = self.shown[which]
        item, position = np.nonzero(shown[:, 1:] >= 0)
        return z[shown[item, position]] - z[shown[item, position + 1]], item


items = lru_cache(maxsize=4)(Items)


def _pairs(questionnaire: Questionnaire) -> np.ndarray:
    sets = questionnaire.sets
    # In a very large set, each response meets only its nearest neighbours.
    columns = [(a, b) for a, b in combinations(range(sets.shape[1]), 2) if b - a < MOST_AT_ONCE]
    pairs = np.concatenate([sets[sets[:, b] >= 0][:, [a, b]] for a, b in columns])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _wholes(questionnaire: Questionnaire) -> np.ndarray:
    """Each question's responses. One with too many for a screen is dealt over several."""
    screens = []
    for members in questionnaire.members:
        if len(members) > 1:
            screens += np.array_split(members, math.ceil(len(members) / MOST_AT_ONCE))
    rows = np.full((len(screens), max(map(len, screens), default=2)), -1)
    for row, screen in zip(rows, screens, strict=True):
        row[: len(screen)] = screen
    return rows


@dataclass(frozen=True)
class History:
    """It never changes, so anybody may read it. It holds for one `Items` only."""

    items: Items
    rows: np.ndarray  # A ROW for each presentation, oldest first.
    shown: np.ndarray  # For each, the places of its responses, padded with -1.
    recent: tuple[Presentation, ...]  # The last few to change. Any other is read from the study.

    @classmethod
    def of(cls, presentations: Sequence[Presentation], items: Items) -> "History":
        places = [_places(presentation, items) for presentation in presentations]
        shown = np.full((len(places), max(map(len, places), default=2)), -1, dtype=np.int32)
        for row, some in zip(shown, places, strict=True):
            row[: len(some)] = some
        rows = np.array([_row(presentation, items) for presentation in presentations], dtype=ROW)
        return cls(items, rows, shown, tuple(presentations[-KEPT_WHOLE:]))

    def position(self, presentation_id: int) -> int | None:
        matches = np.flatnonzero(self.rows["id"] == presentation_id)
        return int(matches[0]) if len(matches) else None

    def with_presentation(self, presentation: Presentation) -> "History":
        """This history with a new presentation, or with one that has a new label."""
        shown = self.shown
        position = self.position(presentation.id)
        if position is None:
            position = len(self.rows)
            places = _places(presentation, self.items)
            shown = np.full((position + 1, max(shown.shape[1], len(places))), -1, dtype=np.int32)
            shown[:position, : self.shown.shape[1]] = self.shown
            shown[position, : len(places)] = places
        rows = self.rows.copy()
        rows.resize(len(shown), refcheck=False)
        rows[position] = _row(presentation, self.items)
        others = [one for one in self.recent if one.id != presentation.id]
        return History(self.items, rows, shown, (*others, presentation)[-KEPT_WHOLE:])


def _places(presentation: Presentation, items: Items) -> list[int]:
    """An attention check's texts have none, nor have those of an import that is just landing."""
    return [items.questionnaire.place.get(i, -1) for i in presentation.response_ids]


def _row(presentation: Presentation, items: Items) -> tuple:
    questionnaire = items.questionnaire
    places = _places(presentation, items)
    last = presentation.last
    return (
        presentation.id,
        presentation.set_id,
        presentation.reason,
        items.index.get(frozenset(places), -1),
        presentation.reason == "check" or questionnaire.asked[max(places)],
        min(places) >= 0 and not questionnaire.retired[questionnaire.owner[places[0]]],
        presentation.turn,
        presentation.choice or "",
        TIE if last.chosen_index is None else last.chosen_index,
        last.amends,
        last.undoes or 0,
        presentation.in_force[-1].id if presentation.in_force else 0,
    )


class Histories:
    def __init__(self, study: LiveStudy) -> None:
        self._study = study
        self._held: LRUCache[int, History] = LRUCache(PEOPLE_HELD)
        self._holding = threading.Lock()

    def forget(self, person_ids: Iterable[int] | None = None) -> None:
        """Drop some histories or all, after labels were added or removed in any other way."""
        with self._study.clicking, self._holding:
            for person_id in list(self._held) if person_ids is None else person_ids:
                self._held.pop(person_id, None)

    def of(self, person_id: int) -> History:
        settings = self._study.settings
        on_offer = items(self._study.questionnaire, settings.show, settings.seed)
        with self._holding:
            history = self._held.get(person_id)
        if history and history.items is on_offer:
            return history
        with self._study.clicking:
            history = History.of(labels.presentations(self._study, person_id), on_offer)
            self._hold(person_id, history)
        return history

    def presentation(self, person_id: int, presentation_id: int) -> Presentation:
        """One of a person's presentations, whole."""
        history = self.of(person_id)
        for presentation in history.recent:
            if presentation.id == presentation_id:
                return presentation
        if history.position(presentation_id) is None:
            raise NotShown(NOT_SHOWN)
        [presentation] = labels.presentations(self._study, person_id, presentation_id)
        return presentation

    def show(self, chosen: Mapping[int, tuple[list[int], Reason]]) -> None:
        """Store a new presentation for each of these people, in one transaction."""
        with self._changing(chosen) as histories:
            for person_id, presentation in labels.show(self._study, chosen).items():
                self._hold(person_id, histories[person_id].with_presentation(presentation))

    def label(self, given: Mapping[int, tuple[Presentation, Label]]) -> None:
        """Store a label for each of these people, in one transaction."""
        with self._changing(given) as histories:
            for person_id, stored in labels.add(self._study, given).items():
                presentation, _ = given[person_id]
                labelled = replace(presentation, labels=(*presentation.labels, stored))
                self._hold(person_id, histories[person_id].with_presentation(labelled))

    @contextmanager
    def _changing(self, people: Iterable[int]) -> Iterator[dict[int, History]]:
        """Yield their histories. If the write fails, only the study knows what stands."""
        histories = {person_id: self.of(person_id) for person_id in people}
        try:
            yield histories
        except BaseException:
            self.forget(histories)
            raise

    def _hold(self, person_id: int, history: History) -> None:
        with self._holding:
            self._held[person_id] = history
