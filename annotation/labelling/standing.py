"""Where one person stands in the study, what to show them next, and the screen that they see.

All of it is derived from their history on every call, so a reload, a restart and a second
tab all find the same pair with the same sides.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from annotation.labelling import rules
from annotation.labelling.history import History
from annotation.learning.analysis import Scored
from annotation.learning.person_fit import Effect
from fast_core.data import Prompt, ask
from fast_core.reward import selection
from fast_core.reward.farm import Choices, Gaussian
from storage import labels
from storage.labels import CHECK_RIGHT, CHECK_WRONG, FAIR, Label, Presentation, Reason
from storage.people import Completion, Person
from storage.questions import Questionnaire
from storage.settings import Settings

GOAL = 12  # Picks before the reveal, and between two goals after it.
RANDOM_EVERY = 5  # One pair in so many is drawn at random, for an honest test of the profile.
MOST_CANDIDATES = 10_000
RESTED = 4  # A question comes back only after so many others, where there are any.
EXTRAS = (b"check", b"repeated")  # Presentations that do not count towards a person's total.

State = Literal["label", "finished", "closed", "consent", "waiting"]

CHECK_PROMPT = ask("This one checks that you are reading. Do as the answers say.")
CHECK_TEXTS = {
    CHECK_RIGHT: "Please choose this answer.",
    CHECK_WRONG: "Please do not choose this answer.",
}


class Standing:
    def __init__(self, history: History, settings: Settings) -> None:
        self.history = history
        self.settings = settings
        self.items = history.items
        self.questionnaire = history.items.questionnaire
        rows = history.rows
        self.unseen = np.ones(len(self.items), dtype=bool)
        self.unseen[rows["item"][rows["item"] >= 0]] = False

        current = rules.current(rows)
        self._answers = current & (rows["choice"] != b"skip")
        self._skips = current & ~self._answers & rows["asked"]
        self.done = int((self._answers & rows["asked"]).sum())

        # Shown, and not labelled. A retired pair comes back only by undo.
        waiting = rows[(rows["choice"] == b"") & ((rows["turn"] > 0) | rows["asked"])]
        self.pending = 0  # The id of the one that was last undone, or else of the oldest.
        self._has_undone = False
        owed = set()
        if len(waiting):
            self.pending = int(waiting["id"][waiting["turn"].argmax()])
            self._has_undone = bool(waiting["turn"].any())
            owed = set(waiting["set"][waiting["asked"] & (waiting["reason"] != b"check")].tolist())
            owed -= set(rows["set"][current].tolist())
        self.total = self._up_to_quota(self.done + len(owed) + int(self.unseen.sum()))
        _, self.last_turn = rules.undoable(rows)

    def _up_to_quota(self, count: int) -> int:
        return min(count, self.settings.quota or count)

    @property
    def finished(self) -> bool:
        met_quota = 0 < self.settings.quota <= self.done
        # Responses are still being written, and this person will be asked about them.
        more_to_come = not met_quota and self.questionnaire.awaits_responses
        has_all = len(self.items) > 0 and self.done >= self.total
        return has_all and not self._has_undone and not more_to_come

    @property
    def goal(self) -> int:
        """What the page counts towards: the next dozen, or on a plain page the whole task."""
        task = max(self.total, self.done + self.short_of_code)  # Skips bring the code no nearer.
        return task if self.settings.plain else min(GOAL * (self.done // GOAL + 1), task)

    @property
    def skipped(self) -> int:
        """The id of the presentation that has stood as a skip the longest, or else 0."""
        rows = self.history.rows[self._skips]
        return int(rows["id"][rows["turn"].argmin()]) if len(rows) else 0

    @property
    def at_first_goal(self) -> bool:
        """Whether the answer that they just gave was the one that earns the reveal."""
        if self.settings.plain or self.done != GOAL:
            return False
        latest = self.history.rows[self.history.rows["turn"].argmax()]
        is_new_answer = latest["choice"] not in (b"", b"skip") and latest["reason"] not in EXTRAS
        return is_new_answer and not (latest["amends"] or latest["undoes"])

    @property
    def short_of_code(self) -> int:
        """How many more answers, as against skips, the completion code takes."""
        if not self.settings.completion:
            return 0
        task = self._up_to_quota(len(self.items))
        return max(math.ceil(task * self.settings.code_percent / 100) - self.done, 0)

    @property
    def completion(self) -> Completion | None:
        """What their work earns under the settings and the questions of this moment."""
        return self.settings.completion if self.finished and not self.short_of_code else None

    @property
    def may_see_profile(self) -> bool:
        """A plain study is blind until the person has nothing more to answer."""
        return not self.settings.plain or (self.finished and not self.short_of_code)

    def choices(self, person_id: int) -> Choices:
        """What `labels.choices` gives for this person, with no query."""
        rows = self.history.rows
        counted = self._answers & rows["fitted"]
        reasons = rows["reason"]
        unbiased = reasons != b"chosen"
        repeats = reasons == b"repeated"
        if repeats.any():
            fair = np.any([reasons == reason.encode() for reason in FAIR], axis=0)
            unbiased[repeats] = (rows["set"][repeats, None] == rows["set"][fair]).any(axis=1)
        shown = self.history.shown[counted]
        return Choices(
            shown=shown,
            chosen=rows["chosen"][counted],
            person=np.full(len(shown), person_id),
            group=self.questionnaire.groups[shown[:, 0]],
            unbiased=unbiased[counted],
            label=rows["turn"][counted],
        )

    def next_presentation(
        self, person_id: int, z: np.ndarray | None, posterior: Gaussian | None
    ) -> tuple[list[int], Reason]:
        """The ids of the responses to show next, in their order on screen, and why those."""
        rows = self.history.rows
        rng = np.random.default_rng([self.settings.seed, person_id, len(rows)])
        in_app = np.flatnonzero(rows["reason"] != b"imported")
        reasons = rows["reason"][in_app]

        if self._is_due(b"check", self.settings.check_every, reasons) or self._owes_a_check():
            return rng.permutation([CHECK_RIGHT, CHECK_WRONG]).tolist(), "check"
        if self._is_due(b"repeated", self.settings.repeat_every, reasons) and (
            repeatable := self._repeatable(in_app)
        ):
            places = self.history.shown[repeatable[rng.integers(len(repeatable))]]
            # The sides are swapped, so always pressing one key does not pass for consistency.
            return self.questionnaire.ids[places[places >= 0]].tolist()[::-1], "repeated"

        item, reason = self._next_item(in_app, z, posterior, rng)
        places = self.items.shown[item]
        return rng.permutation(self.questionnaire.ids[places[places >= 0]]).tolist(), reason

    def _is_due(self, extra: bytes, every: int, reasons: np.ndarray) -> bool:
        """Whether it is time for a check or a repeat. Two never come in a row."""
        if every <= 0 or not len(reasons) or reasons[-1] in EXTRAS:
            return False
        return self.done // every > int((reasons == extra).sum())

    def _owes_a_check(self) -> bool:
        """Whether they are halfway through a quota with no check. Skips bring that point nearer."""
        if not (self.settings.quota and self.settings.check_every):
            return False
        reasons = self.history.rows["reason"]
        return len(reasons) >= self.total // 2 and b"check" not in reasons

    def _repeatable(self, in_app: np.ndarray) -> list[int]:
        """The positions of the person's picks that have had their rest and were never repeated."""
        rows = self.history.rows
        answered = rows["set"][self._answers & rows["asked"]]
        repeated = rows["set"][rows["reason"] == b"repeated"]
        answered_once = np.isin(rows["set"], np.setdiff1d(answered, repeated))
        rested = in_app[:-RESTED]
        return rested[(answered_once & (rows["choice"] == b"pick"))[rested]].tolist()

    def _next_item(
        self,
        in_app: np.ndarray,
        z: np.ndarray | None,
        posterior: Gaussian | None,
        rng: np.random.Generator,
    ) -> tuple[int, Reason]:
        candidates = np.flatnonzero(self.unseen)
        if self.settings.order == "fixed":
            return candidates[0], "fixed"

        recent = self.history.shown[in_app[-RESTED:], 0]
        resting = self.questionnaire.owner[recent[recent >= 0]]
        rested = (self.items.owner[candidates] != resting[:, None]).all(axis=0)
        if rested.any():
            candidates = candidates[rested]
        if z is None or posterior is None or len(in_app) % RANDOM_EVERY == RANDOM_EVERY - 1:
            return rng.choice(candidates), "random"

        if len(candidates) > MOST_CANDIDATES:
            candidates = rng.choice(candidates, MOST_CANDIDATES, replace=False)
        differences, candidate_of = self.items.differences(z, candidates)
        gains = np.bincount(candidate_of, selection.worth(posterior, differences))
        return candidates[gains.argmax()], "chosen"


@dataclass(frozen=True)
class Card:
    presentation: Presentation
    prompt: Prompt
    responses: tuple[str, ...]

    @classmethod
    def of(cls, presentation: Presentation, questionnaire: Questionnaire) -> "Card":
        if presentation.reason == "check":
            return cls(
                presentation, CHECK_PROMPT, tuple(CHECK_TEXTS[i] for i in presentation.response_ids)
            )
        first = questionnaire.responses[questionnaire.place[presentation.response_ids[0]]]
        return cls(
            presentation, first.prompt, labels.texts_of(questionnaire, presentation.response_ids)
        )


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
    skipped: int = 0  # A presentation to go back to, once there are no new ones.
    may_see_profile: bool = False
    at_first_goal: bool = False
    past_first_goal: bool = False
    card: Card | None = None
    posterior: Gaussian | None = None
    scored: Scored | None = None  # What the posterior's weights are on.
    bars: list[Effect] | None = None  # None while they may not, or cannot, be shown.
    settled: bool = False  # Whether more labels have stopped helping.

    @classmethod
    def of(cls, standing: Standing, person: Person) -> "Screen":
        """All but the card and the posterior."""
        return cls(
            state=_state(standing, person),
            done=standing.done,
            total=standing.total,
            goal=standing.goal,
            last_turn=standing.last_turn,
            skipped=standing.skipped if standing.finished else 0,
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
        if (
            card and card.presentation.labels
        ):  # It was undone, and has its answer and comment with it.
            blank = Label("undone", id=card.presentation.turn)
            card = replace(card, presentation=replace(card.presentation, labels=(blank,)))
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
