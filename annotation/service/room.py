"""What the projector shows of a demo's room, and what the presenter does with it."""

from dataclasses import dataclass

from annotation.labelling import people
from annotation.learning import steps
from annotation.learning.caches import Caches
from annotation.operations import demo
from annotation.runtime.jobs import Jobs
from annotation.runtime.live_study import LiveStudy
from fast_core.evaluation.tastes import Tastes
from storage.people import Person


@dataclass(frozen=True)
class RoomView:
    revision: int
    tastes: Tastes | None
    cards: list[demo.GuestCard]
    guests: list[tuple[str, int]]  # Each one's name as it is shown, and their id.


class Room:
    def __init__(self, study: LiveStudy, caches: Caches, jobs: Jobs) -> None:
        self._study = study
        self._caches = caches
        self._jobs = jobs

    def view_since(self, revision: int) -> RoomView | None:
        """The room as it is now, or None if nothing has changed since that revision."""
        analysis = self._caches.ready()
        if analysis.revision == revision:
            return None
        tastes = demo.room_tastes(self._study, analysis)
        guests = [(demo.shown_name(guest), guest.id) for guest in demo.guests(self._study)]
        return RoomView(analysis.revision, tastes, demo.cards(analysis, tastes), guests)

    def has_left(self, person: Person) -> bool:
        return demo.has_left(self._study.settings, person)

    def rejoin(self, person: Person) -> None:
        demo.rejoin(self._study, person)

    def toggle_name(self, person_id: int | None) -> None:
        """Hide a guest's name, or show it again, without waiting for the next refit."""
        person = self._study.person(person_id)
        people.set_name_hidden(self._study, person, not person.name_hidden)
        steps.refit(self._study, self._caches)

    def reset(self) -> None:
        demo.reset(self._study, self._jobs)
        steps.refit(self._study, self._caches)

    def undo_reset(self) -> None:
        demo.undo_reset(self._study)
        steps.refit(self._study, self._caches)
