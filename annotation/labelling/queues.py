"""Everybody's queue: the screen to show a person, and their votes, undos and changes of mind.

Most of the cost of a write or a fit is the same for one person as for many, so `take` and
`screens` serve many people at once. What is wrong with one person's request is theirs alone.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from annotation.labelling import history, rules
from annotation.labelling.live_posteriors import LivePosteriors
from annotation.labelling.standing import Card, Screen, Standing, owes_consent
from annotation.learning.analysis import Caches
from annotation.learning.person_fit import at_a_glance
from annotation.runtime.live_study import LiveStudy
from fast_core.data import MAX_COMMENT, Choice
from fast_core.errors import BadField, StudioError
from storage import labels, people
from storage.database import NotSaved
from storage.labels import Label, Presentation
from storage.people import Person

# What became of a click. `rules` says when each happens.
Outcome = Literal["saved", "earlier stands", "undone", "restored", "out of date", "answered"]


@dataclass(frozen=True)
class Vote:
    presentation: int
    turn: int  # Of that presentation's last label, which makes a late or repeated vote harmless.
    choice: Choice
    chosen_index: int | None = None
    comment: str = ""
    seconds: float | None = None
    may_amend: bool = True  # If not, it can neither change an answer nor find out what it is.

    def label_for(self, presentation: Presentation) -> Label:
        if len(self.comment) > MAX_COMMENT:
            raise StudioError(f"Not saved: a comment can have at most {MAX_COMMENT} characters.")
        allowed = range(len(presentation.response_ids)) if self.choice == "pick" else [None]
        if self.chosen_index not in allowed:
            raise BadField("choice", "it does not match the responses shown, and was not saved.")
        same_answer = (self.choice, self.chosen_index) == (
            presentation.choice,
            presentation.chosen_index,
        )
        return Label(
            choice=self.choice,
            chosen_index=self.chosen_index,
            comment=self.comment.encode(errors="replace").decode(),  # JSON may hold half a letter.
            seconds=presentation.last.seconds if same_answer else self.seconds,
            amends=presentation.choice is not None,
        )


@dataclass(frozen=True)
class Undo:
    turn: int  # Of the click to take back. So sent twice, it takes back one.


Click = Vote | Undo


@dataclass(frozen=True)
class AfterClick:
    outcome: Outcome
    next: Screen | None  # None if the click was saved, but the disk filled before the next pair.


def _after(outcome: Outcome, screen: Screen | StudioError) -> AfterClick | StudioError:
    if isinstance(screen, Screen):
        return AfterClick(outcome, screen)
    # Presenting a pair is a write too. Its failure is not the label's.
    if isinstance(screen, NotSaved) and outcome != "out of date":
        return AfterClick(outcome, None)
    return screen


class Queues:
    def __init__(self, study: LiveStudy, caches: Caches) -> None:
        self._study = study
        self._caches = caches
        self.histories = history.Histories(study)
        self._posteriors = LivePosteriors()

    def serve(self, clicks: Mapping[Person, Click]) -> list[AfterClick | StudioError]:
        """Commit one vote or undo of each of these people's, and find what each sees next."""
        outcomes = self.take(clicks)
        screens = self.screens([person for person in clicks if isinstance(outcomes[person], str)])
        return [
            _after(outcome, screens[person]) if isinstance(outcome, str) else outcome
            for person, outcome in outcomes.items()
        ]

    def take(self, clicks: Mapping[Person, Click]) -> dict[Person, Outcome | StudioError]:
        """Store one click of each person's in one transaction, and say what became of each."""
        refused: dict[Person, Outcome | StudioError] = {}
        to_store = {}
        with self._study.clicking:
            for person, click in clicks.items():
                try:
                    if change := self._change(person, click):
                        to_store[person.id] = change
                except StudioError as error:
                    refused[person] = error
            if to_store:
                self.histories.label(to_store)
                self._study.mark_changed()
            return {
                person: refused.get(person) or self._outcome(person, click, person.id in to_store)
                for person, click in clicks.items()
            }

    def _change(self, person: Person, click: Click) -> tuple[Presentation, Label] | None:
        """The label that a click adds to a presentation, if it adds one."""
        if not self._study.settings.open:
            raise StudioError("Not saved: this study is closed.")
        if owes_consent(self._study.settings, person):
            raise StudioError("Not saved: the study asks for your consent first.")
        rows = self.histories.of(person.id).rows
        if isinstance(click, Undo):
            presentation_id, turn = rules.undoable(rows)
            if not turn or turn != click.turn:
                return None
            presentation = self.histories.presentation(person.id, presentation_id)
            return presentation, rules.undoing(presentation)
        presentation = self.histories.presentation(person.id, click.presentation)
        label = click.label_for(presentation)
        if label.amends and not click.may_amend:
            return None
        return (presentation, label) if rules.takes_vote(rows, presentation, click.turn) else None

    def _outcome(self, person: Person, click: Click, stored: bool) -> Outcome:
        rows = self.histories.of(person.id).rows
        if isinstance(click, Undo):
            undone = rules.just_undone(rows, click.turn)
            if undone is None:
                return "out of date"
            return "restored" if undone["choice"] else "undone"
        presentation = self.histories.presentation(person.id, click.presentation)
        if not stored and not click.may_amend:
            return "answered" if presentation.choice else "out of date"
        if not stored and not rules.already_holds(
            rows, presentation, click.label_for(presentation)
        ):
            return "out of date"
        return "earlier stands" if rules.is_superseded(rows, presentation) else "saved"

    def screen(self, person: Person) -> Screen:
        screen = self.screens([person])[person]
        if isinstance(screen, StudioError):
            raise screen
        return screen

    def screens(self, everybody: Sequence[Person]) -> dict[Person, Screen | StudioError]:
        """What each person sees now. The new pairs that they need are chosen, and stored."""
        results: dict[Person, Screen | StudioError] = {}
        labelling: dict[Person, tuple[Standing, Screen]] = {}
        with self._study.clicking:
            for person in everybody:
                # Read again: a request that waited behind their erasure must write nothing.
                if current := people.by_id(self._study, person.id):
                    standing = self._standing(person)
                    results[person] = screen = Screen.of(standing, current)
                    if screen.completion and screen.completion != current.completion:
                        with suppress(NotSaved):  # A full disk must not keep a worker from it.
                            people.add_completion(self._study, person.id, screen.completion)
                    if screen.state == "label":
                        labelling[person] = standing, screen
                else:
                    results[person] = StudioError("You are no longer part of this study.")
            return results | self._with_cards(labelling | self._with_posteriors(labelling))

    def _with_posteriors(
        self, labelling: Mapping[Person, tuple[Standing, Screen]]
    ) -> dict[Person, tuple[Standing, Screen]]:
        """Fit those whose responses are all scored."""
        analysis = self._caches.analysis
        if analysis is None:
            return {}
        scored = analysis.scored
        standings = {
            person: standing
            for person, (standing, _) in labelling.items()
            if standing.questionnaire is scored.questionnaire
        }
        if not standings:
            return {}
        choices = {person.id: standing.choices(person.id) for person, standing in standings.items()}
        fits = self._posteriors.follow(
            analysis, choices, next(iter(standings.values())).items, self._study.settings.plain
        )
        fitted = {}
        for person in standings:
            standing, screen = labelling[person]
            fit = fits[person.id]
            screen = replace(screen, posterior=fit.posterior, scored=scored)
            if not standing.settings.plain:
                bars = at_a_glance(scored.features, scored.covariance, fit.posterior, fit.likings)
                screen = replace(screen, bars=bars, settled=fit.settled)
            fitted[person] = standing, screen
        return fitted

    def _with_cards(
        self, labelling: Mapping[Person, tuple[Standing, Screen]]
    ) -> dict[Person, Screen | StudioError]:
        chosen = {}
        for person, (standing, screen) in labelling.items():
            if not standing.pending:
                z = screen.scored.z if screen.scored else None
                chosen[person.id] = standing.next_presentation(person.id, z, screen.posterior)
        failure = None
        try:
            if chosen:
                self.histories.show(chosen)
        except NotSaved as error:
            failure = error

        screens: dict[Person, Screen | StudioError] = {}
        for person, (standing, screen) in labelling.items():
            if failure and person.id in chosen:
                screens[person] = failure
                continue
            presentation_id = standing.pending or int(self.histories.of(person.id).rows["id"][-1])
            presentation = self.histories.presentation(person.id, presentation_id)
            screens[person] = replace(screen, card=Card.of(presentation, self._study.questionnaire))
        return screens

    def history(self, person: Person) -> list[Card]:
        """The person's current labels, newest first. Voting on one of these cards changes it."""
        with self._study.clicking:
            rows = self.histories.of(person.id).rows
            presentations = labels.presentations(self._study, person.id)
            questionnaire = self._study.questionnaire
        current = set(rows["id"][rules.current(rows)].tolist())
        return [Card.of(one, questionnaire) for one in reversed(presentations) if one.id in current]

    def may_see_profile(self, person: Person) -> bool:
        # Only a plain study needs the person's history, which may have to be loaded.
        return not self._study.settings.plain or self._standing(person).may_see_profile

    def has_more(self, person: Person) -> bool:
        return self._study.settings.open and not self._standing(person).finished

    def _standing(self, person: Person) -> Standing:
        return Standing(self.histories.of(person.id), self._study.settings)
