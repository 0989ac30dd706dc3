"""What the labelling screen shows and does."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from annotation.labelling import limits, people
from annotation.labelling.clicks import Clicks
from annotation.labelling.queues import Click, Outcome, Queues
from annotation.labelling.screens import Card, Screen
from annotation.learning import leanings
from annotation.runtime.client import ModelHost
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from storage.database import NotSaved
from storage.people import Person
from storage.settings import Settings

CROWD = 8  # Clicks in one round, which is about a hundred a second. All other work then gives way.


@dataclass(frozen=True)
class LabelView:
    screen: Screen
    leanings: list[leanings.Leaning] | None  # None while they may not, or cannot, be shown.

    def for_worker_id(self) -> "LabelView":
        return LabelView(self.screen.for_worker_id(), None)


@dataclass(frozen=True)
class AfterClick:
    outcome: Outcome
    next: LabelView | None  # None if the click was saved, but the disk filled before the next pair.


class Labelling:
    def __init__(self, study: LiveStudy, queues: Queues, clicks: Clicks, host: ModelHost) -> None:
        self._study = study
        self._queues = queues
        self._clicks = clicks
        self._host = host
        self._joins = limits.Rate(
            limits.JOINS_A_MINUTE, "Too many people are joining from this address"
        )
        self._votes = limits.Rate(
            limits.VOTES_A_MINUTE, "Not saved, as you are voting faster than anybody can read"
        )

    @property
    def settings(self) -> Settings:
        return self._study.settings

    def join(
        self, address: Hashable, name: str, worker_id: str, agreed_to: str, attempt: str
    ) -> Person:
        self._joins.count(address)
        return people.join(self._study, name, worker_id, agreed_to, attempt)

    def clean_worker_id(self, worker_id: str) -> str:
        return people.clean_worker_id(worker_id)

    def returning_worker(self, worker_id: str) -> Person | None:
        """Whose labelling this worker id resumes, if anybody's."""
        return people.returning_worker(self._study, worker_id)

    def consent(self, person: Person, agreed_to: str) -> None:
        people.consent(self._study, person, agreed_to)

    def view(self, person: Person) -> LabelView:
        with self._clicks.viewing(person.id):
            return self._view_of(self._queues.screen(person))

    def _view_of(self, screen: Screen) -> LabelView:
        if screen.belief and screen.scored and not self.settings.plain:
            glance = leanings.at_a_glance(screen.scored, screen.belief, screen.likings)
            return LabelView(screen, glance)
        return LabelView(screen, None)

    def count_click(self, person: Person) -> None:
        self._votes.count(person.id)

    def serve(self, clicks: Sequence[tuple[Person, Click]]) -> list[AfterClick | StudioError]:
        """Commit one vote or undo of each of these people's, and find what each sees next."""
        if len(clicks) >= CROWD:
            self._clicks.note_crowd()
            self._host.worker.give_way()
        with self._clicks.serving():
            outcomes = self._queues.take(dict(clicks))
            taken = [person for person, outcome in outcomes.items() if isinstance(outcome, str)]
            screens = self._queues.screens(taken)
            return [
                self._after(outcome, screens[person]) if isinstance(outcome, str) else outcome
                for person, outcome in outcomes.items()
            ]

    def _after(self, outcome: Outcome, screen: Screen | StudioError) -> AfterClick | StudioError:
        if isinstance(screen, Screen):
            return AfterClick(outcome, self._view_of(screen))
        # Showing a pair is a write too. Its failure is not the label's.
        if isinstance(screen, NotSaved) and outcome != "out of date":
            return AfterClick(outcome, None)
        return screen

    def history(self, person: Person) -> list[Card]:
        with self._clicks.viewing(person.id):
            return self._queues.history(person)

    def earlier_card(self, person: Person, showing_id: int) -> Card:
        for card in self.history(person):
            if card.showing.id == showing_id:
                return card
        raise StudioError("That label is not in your history.")

    def may_see_profile(self, person: Person) -> bool:
        return self._queues.may_see_profile(person)

    def has_more(self, person: Person) -> bool:
        return self.settings.open and not self._queues.has_finished(person)
