"""A study while this process holds it: the parts kept in memory, and the locks on changing it."""

import difflib
import threading
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fast_core.errors import StudioError
from storage import erasing, people, questions, settings
from storage.people import Person
from storage.study import Study


class PersonLocks:
    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __getitem__(self, person_id: int) -> "threading.RLock":
        # `setdefault` is one step. A `defaultdict` could make two locks for one person.
        return self._locks.setdefault(person_id, threading.RLock())


def match_name(everybody: Sequence[Person], name: str) -> Person | None:
    """Find a person by their exact name, or ignoring case when that leaves only one."""
    name = unicodedata.normalize("NFC", name)
    matches = [person for person in everybody if person.name == name]
    if not matches:
        folded = name.strip().casefold()
        matches = [person for person in everybody if person.name.casefold() == folded]
    return matches[0] if len(matches) == 1 else None


class LiveStudy(Study):
    def __init__(self, folder: Path, create: bool = False) -> None:
        super().__init__(folder, create)
        self.settings = settings.load(self)
        self.questionnaire = questions.load(self)
        self.revision = 0  # Raised whenever a label, a person or a setting changes.
        self.joining = threading.Lock()
        self.clicking = (
            threading.RLock()
        )  # Labels and presentations. Take it after the other locks.
        self.importing = threading.Lock()
        self.editing_features = threading.Lock()
        self.training_style_model = threading.Lock()
        self.person_locks = PersonLocks()
        erasing.remove_all(self)

    def mark_changed(self) -> None:
        """Tell the fit and the open pages that what they hold is out of date."""
        self.revision += 1

    def change_settings(self, **changes: Any) -> None:
        self.settings = settings.change(self, **changes)
        self.mark_changed()

    def reload_questionnaire(self) -> None:
        """Read the questions again after changing any. The caller holds `importing`."""
        self.questionnaire = questions.load(self)

    def person(self, person_id: int | None) -> Person:
        person = None if person_id is None else people.by_id(self, person_id)
        if person is None:
            raise StudioError("Choose a person from the list first.")
        return person

    def person_named(self, name: str) -> Person:
        everybody = people.annotators(self)
        if person := match_name(everybody, name):
            return person
        names = [person.name for person in everybody]
        if names:
            nearest = difflib.get_close_matches(name, names) or names[:5]
            way_out = f"Try one of: {', '.join(map(repr, nearest))}."
        else:
            way_out = "Nobody is in it yet: label in the app, or import labels."
        raise StudioError(f"There is nobody called {name!r} in this study. {way_out}")
