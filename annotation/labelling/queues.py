"""One person's queue: what to show next, and votes, undos and changes of mind.

A person's place is derived from their trail of showings on every call, so a reload, a restart and a second tab
all find the same pair with the same sides.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from annotation.labelling import trails
from annotation.labelling.items import Items, items
from annotation.learning.analysis import Analysis
from annotation.workspace import Workspace
from fast_core.data import Choice, Prompt, ask
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.reward import selection
from fast_core.reward.farm import Belief, Choices
from storage import labels, people
from storage.labels import CHECK_RIGHT, CHECK_WRONG, Reason, Showing
from storage.people import Person
from storage.settings import Settings

RANDOM_EVERY = 5  # One pair in so many is drawn at random, for an honest test of the profile.
SETTLED_EVERY = 5  # Labels between two looks at whether more would help.
MOST_CANDIDATES = 10_000
RESTED = 4  # A question comes back only after so many others, where there are any.
COMMENT_LENGTH = 2_000
CHECK_PROMPT = ask("This one checks that you are reading. Do as the answers say.")
CHECK_TEXTS = {CHECK_RIGHT: "Please choose this answer.", CHECK_WRONG: "Please do not choose this answer."}


@dataclass(frozen=True)
class Card:
    showing: Showing
    prompt: Prompt
    responses: tuple[str, ...]


@dataclass(frozen=True)
class Place:
    state: Literal["label", "finished", "closed", "consent", "waiting"]
    done: int
    total: int
    last_turn: int  # What an undo must quote; zero when there is nothing to undo.
    card: Card | None = None
    belief: Belief | None = None
    features: tuple[Feature, ...] = ()  # What the belief's weights are on.
    settled: bool = False
    earned: bool = False  # The completion code: skipping through the study does not earn it.


def _card(space: Workspace, showing: Showing) -> Card:
    if showing.reason == "check":
        return Card(showing, CHECK_PROMPT, tuple(CHECK_TEXTS[i] for i in showing.response_ids))
    questionnaire = space.questionnaire
    prompt = questionnaire.responses[questionnaire.place[showing.response_ids[0]]].prompt
    return Card(showing, prompt, labels.texts_of(questionnaire, showing.response_ids))


def _owes_consent(settings: Settings, person: Person) -> bool:
    return bool(settings.consent) and person.consent != settings.consent


class _Queue:
    def __init__(self, space: Workspace, person: Person) -> None:
        self.space, self.person, self.settings = space, person, space.settings
        self.trail = list(space.trails.of(person.id))
        self.questionnaire = space.questionnaire
        self.items: Items = items(self.questionnaire, self.settings.show, self.settings.seed)
        self.unseen = np.ones(len(self.items), dtype=bool)
        self.answered: set[frozenset[int]] = set()
        self.open: Showing | None = None
        for showing in self.trail:
            key = frozenset(self.questionnaire.place.get(i, -1) for i in showing.response_ids)
            if key in self.items.index:
                self.unseen[self.items.index[key]] = False
            check = showing.reason == "check"
            asked = check or self.questionnaire.asked[max(key)]
            if showing.choice is None and (asked or showing.turn):  # A retired pair comes back only by undo.
                self.open = self.open or showing
            elif showing.choice != "skip" and asked and not check:
                self.answered.add(frozenset(showing.response_ids))
        self.done = len(self.answered)
        waiting = self.open is not None and self.open.reason not in ("check", "repeated")
        self.total = self._up_to_quota(self.done + int(self.unseen.sum()) + waiting)
        self.last_turn = max((showing.turn for showing in self.trail if showing.choice), default=0)

    def _up_to_quota(self, count: int) -> int:
        return min(count, self.settings.quota or count)

    @property
    def more_to_come(self) -> bool:
        """Whether the person is short of their quota while responses are still being written."""
        return not 0 < self.settings.quota <= self.done and not all(self.questionnaire.members)

    @property
    def finished(self) -> bool:
        undone = self.open is not None and self.open.turn > 0
        return len(self.items) > 0 and self.done >= self.total and not undone and not self.more_to_come

    def place(self) -> Place:
        counts = self.done, self.total, self.last_turn
        if _owes_consent(self.settings, self.person) and not self.finished:
            return Place("consent" if self.settings.open else "closed", *counts)
        if self.finished:
            return Place("finished", *counts, earned=2 * self.done >= self._up_to_quota(len(self.items)))
        if not self.settings.open or not (self.open or self.unseen.any()):
            return Place("waiting" if self.settings.open else "closed", *counts)

        rng = np.random.default_rng([self.settings.seed, self.person.id, len(self.trail)])
        analysis, belief, settled = self.space.analysis, None, False
        z, features = None, tuple[Feature, ...]()
        if analysis and analysis.scored.questionnaire is self.questionnaire:
            z, own = analysis.scored.z, trails.choices(self.trail, self.questionnaire, self.person.id)
            belief, features = analysis.bayesian(self.person.id, own), analysis.scored.features
            if len(own) >= selection.FEWEST_TO_SETTLE and not (self.settings.quota or self.settings.hide_profiles):
                settled = self._has_settled(analysis, own, belief)
        showing = self.open or self.space.trails.show(self.person.id, *self._next(z, belief, rng))
        return Place("label", *counts, _card(self.space, showing), belief, features, settled)

    def _has_settled(self, analysis: Analysis, own: Choices, belief: Belief) -> bool:
        """It takes a second fit, so the verdict stands for a few labels."""
        period, verdict = len(own) // SETTLED_EVERY, self.space.settled.get(self.person.id)
        if verdict is None or verdict[0] != period:
            earlier = analysis.bayesian(self.person.id, own[: -selection.LOOK_BACK])
            sample, _ = self.items.differences(analysis.scored.z, np.arange(min(len(self.items), 1_000)))
            verdict = self.space.settled[self.person.id] = period, selection.has_settled(belief, earlier, sample)
        return verdict[1]

    def _next(self, z: np.ndarray | None, belief: Belief | None, rng: np.random.Generator) -> tuple[list[int], Reason]:
        shown = [showing for showing in self.trail if showing.reason != "imported"]

        def due(reason: Reason, every: int) -> bool:
            return (
                every > 0
                and self.done // every > sum(showing.reason == reason for showing in shown)
                and (bool(shown) and shown[-1].reason not in ("check", "repeated"))
            )

        if due("check", self.settings.check_every):
            return rng.permutation([CHECK_RIGHT, CHECK_WRONG]).tolist(), "check"
        once = self.answered - {frozenset(s.response_ids) for s in shown if s.reason == "repeated"}
        earlier = [s for s in shown[:-RESTED] if s.choice == "pick" and s.reason != "check"]
        earlier = [s for s in earlier if frozenset(s.response_ids) in once]
        if earlier and due("repeated", self.settings.repeat_every):
            # The sides are swapped, so always pressing one key does not pass for consistency.
            return earlier[rng.integers(len(earlier))].response_ids[::-1], "repeated"

        reason: Reason
        left = np.flatnonzero(self.unseen)
        if self.settings.order == "fixed":
            item, reason = left[0], "fixed"
        else:
            recent = [self.questionnaire.place[s.response_ids[0]] for s in shown[-RESTED:] if s.reason != "check"]
            rested = left[~np.isin(self.items.owner[left], self.questionnaire.owner[recent])]
            left = rested if len(rested) else left
            if z is None or belief is None or len(shown) % RANDOM_EVERY == RANDOM_EVERY - 1:
                item, reason = rng.choice(left), "random"
            else:
                left = rng.choice(left, MOST_CANDIDATES, replace=False) if len(left) > MOST_CANDIDATES else left
                differences, origin = self.items.differences(z, left)
                item, reason = (left[np.bincount(origin, selection.gains(belief, differences)).argmax()], "chosen")
        places = self.items.shown[item]
        return rng.permutation(self.questionnaire.ids[places[places >= 0]]).tolist(), reason


def place(space: Workspace, person: Person) -> Place:
    with space.turns[person.id]:
        return _Queue(space, _still_here(space, person)).place()


def may_see_profile(space: Workspace, person: Person) -> bool:
    with space.turns[person.id]:
        return not space.settings.hide_profiles or _Queue(space, person).finished


def _still_here(space: Workspace, person: Person) -> Person:
    """A request that waited behind an erasure must not write the person back."""
    current = people.by_id(space.study, person.id)
    if current is None:
        raise StudioError("You are no longer part of this study.")
    return current


def _check_may_label(space: Workspace, person: Person) -> None:
    if not space.settings.open:
        raise StudioError("Not saved: this study is closed.")
    if _owes_consent(space.settings, person):
        raise StudioError("Not saved: the study asks for your consent first.")


def vote(
    space: Workspace,
    person: Person,
    showing_id: int,
    turn: int,
    choice: Choice,
    chosen_index: int | None = None,
    comment: str = "",
    seconds: float | None = None,
) -> bool:
    """Store a label, new or changed. Returns whether it stands: a repeat does, a stale vote does not."""
    if len(comment) > COMMENT_LENGTH:
        raise StudioError(f"Not saved: a comment can have at most {COMMENT_LENGTH} characters.")
    with space.turns[person.id]:
        _check_may_label(space, person)
        showing = next((s for s in space.trails.of(person.id) if s.id == showing_id), None)
        if showing is None:
            raise StudioError("Not saved: that pair was not shown to you. Reload the page.")
        if chosen_index not in (range(len(showing.response_ids)) if choice == "pick" else [None]):
            raise StudioError("Not saved: that choice does not match the responses shown.")
        if turn != showing.turn:
            return (showing.choice, showing.chosen_index) == (choice, chosen_index)
        comment = comment.encode(errors="replace").decode()
        space.trails.label(person.id, showing, choice, chosen_index, comment, seconds)
        space.revision += 1
        return True


def undo(space: Workspace, person: Person, turn: int) -> None:
    """Take back the label with this turn, skips included. Sent twice, it still takes back one."""
    with space.turns[person.id]:
        _check_may_label(space, person)
        for showing in space.trails.of(person.id):
            if showing.choice and showing.turn == turn:
                space.trails.label(person.id, showing, "undone")
                space.revision += 1


def history(space: Workspace, person: Person) -> list[Card]:
    """The person's current labels, newest first. Voting on one of these cards changes it."""
    with space.turns[person.id]:
        return [_card(space, showing) for showing in reversed(trails.current(space.trails.of(person.id)))]
