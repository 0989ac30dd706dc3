"""What a person sees: where they stand, and the pair to judge."""

from dataclasses import dataclass, replace
from typing import Literal

from annotation.labelling.standing import GOAL, Standing
from annotation.learning.analysis import Scored
from annotation.learning.leanings import Leaning
from fast_core.data import Prompt, ask
from fast_core.reward.farm import Belief
from storage import labels
from storage.labels import CHECK_RIGHT, CHECK_WRONG, Label, Showing
from storage.people import Completion, Person
from storage.questions import Questionnaire
from storage.settings import Settings

State = Literal["label", "finished", "closed", "consent", "waiting"]

CHECK_PROMPT = ask("This one checks that you are reading. Do as the answers say.")
CHECK_TEXTS = {
    CHECK_RIGHT: "Please choose this answer.",
    CHECK_WRONG: "Please do not choose this answer.",
}


@dataclass(frozen=True)
class Card:
    showing: Showing
    prompt: Prompt
    responses: tuple[str, ...]

    @classmethod
    def of(cls, showing: Showing, questionnaire: Questionnaire) -> "Card":
        if showing.reason == "check":
            return cls(showing, CHECK_PROMPT, tuple(CHECK_TEXTS[i] for i in showing.response_ids))
        first = questionnaire.responses[questionnaire.place[showing.response_ids[0]]]
        return cls(showing, first.prompt, labels.texts_of(questionnaire, showing.response_ids))


@dataclass(frozen=True)
class Screen:
    state: State
    done: int
    total: int
    goal: int
    short_of_code: int  # Answers that the completion code still takes.
    completion: Completion | None  # The one that they have earned, now or before.
    owes_consent: bool
    last_turn: int = 0  # What an undo must quote; zero when there is nothing to undo.
    may_see_profile: bool = False
    at_first_goal: bool = False
    past_first_goal: bool = False
    card: Card | None = None
    belief: Belief | None = None
    scored: Scored | None = None  # What the belief's weights are on.
    bars: list[Leaning] | None = None  # None while they may not, or cannot, be shown.
    settled: bool = False  # Whether more labels have stopped helping.

    @classmethod
    def of(cls, standing: Standing, person: Person) -> "Screen":
        """All but the card and the belief."""
        return cls(
            state=_state(standing, person),
            done=standing.done,
            total=standing.total,
            goal=standing.goal,
            last_turn=standing.last_turn,
            at_first_goal=standing.at_first_goal,
            past_first_goal=standing.done >= GOAL,
            short_of_code=standing.short_of_code,
            completion=standing.completion or person.completion,
            may_see_profile=standing.may_see_profile,
            owes_consent=owes_consent(standing.settings, person),
        )

    def for_worker_id(self) -> "Screen":
        """All that may be shown to somebody who gave only a worker id: the count and the pair."""
        card = self.card
        if card and card.showing.labels:  # It was undone, and has its answer and comment with it.
            blank = Label("undone", id=card.showing.turn)
            card = replace(card, showing=replace(card.showing, labels=(blank,)))
        return Screen(
            self.state,
            self.done,
            self.total,
            self.goal,
            short_of_code=self.short_of_code,
            completion=self.completion,
            owes_consent=self.owes_consent,
            card=card,
        )


def owes_consent(settings: Settings, person: Person) -> bool:
    return bool(settings.consent) and person.consent != settings.consent


def _state(standing: Standing, person: Person) -> State:
    if standing.finished:
        return "finished"
    if not standing.settings.open:
        return "closed"
    if owes_consent(standing.settings, person):
        return "consent"
    if standing.pending or standing.unseen.any():
        return "label"
    return "waiting"
