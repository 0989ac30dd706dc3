"""A person's answers to the app's own questions: the reveal, the sliders' preview, the blind test.

They are written as any typed question's would be. A demo's room cannot wait for that, so there
they are the best of the answers that were written ahead.
"""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import TypeVar

from annotation.answering import answers, candidates
from annotation.answering.answers import Comparison
from annotation.answering.writing import KeptAnswers
from annotation.learning.person_fit import Fitted, require_labels
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.wire import Event, Finished
from annotation.workspace import Workspace
from fast_core.data import Progress, Prompt
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from fast_core.features import phrase
from fast_core.tuning.ranking import steerable
from storage import answers as stored
from storage import profiles
from storage.answers import Trial
from storage.people import Person
from storage.study import Study

SLIDER_COUNT = 6
SLIDER_LIMIT = 3.0
NOTHING_TO_TEST = (
    "You show no clear taste with a name yet, so there is nothing to test. "
    "Pick some more, or move a slider under Adjust."
)

Result = TypeVar("Result")
Compare = Callable[[Prompt], Comparison]


@dataclass(frozen=True)
class Slider:
    key: int
    feature: str
    low: str
    high: str
    learned: float
    value: float


def sliders(fitted: Fitted) -> list[Slider]:
    """Choose the features that get a slider, and return them strongest first."""
    features = fitted.features
    learned, values = fitted.posterior.weights, fitted.weights
    hints = {answer.hint for answer in fitted.scored.candidates}

    usable = [column for column, feature in enumerate(features) if steerable(feature)]
    strongest = sorted(usable, key=lambda column: -abs(learned[column]))
    moved = [column for column in usable if learned[column] != values[column]]
    varied_in_candidates = [column for column in strongest if features[column].high in hints]
    stated = [one.column for one in fitted.likings]
    by_claim = dict.fromkeys([*moved, *stated, *strongest[:3], *varied_in_candidates, *strongest])
    chosen = list(by_claim)[:SLIDER_COUNT]
    return [
        Slider(
            key=features[column].key,
            feature=features[column].name,
            low=phrase(features[column].low),
            high=phrase(features[column].high),
            learned=float(learned[column]),
            value=float(values[column]),
        )
        for column in strongest
        if column in chosen
    ]


def set_sliders(study: LiveStudy, person: Person, changes: Mapping[int, float | None]) -> None:
    """Set weights by hand, each by its feature's key. None goes back to what was learned."""
    if not all(abs(weight or 0) <= SLIDER_LIMIT for weight in changes.values()):
        raise StudioError(f"A weight must lie between -{SLIDER_LIMIT:g} and {SLIDER_LIMIT:g}.")
    with study.person_locks[person.id]:
        weights = {**profiles.corrections(study, person.id), **changes}
        by_hand = {key: weight for key, weight in weights.items() if weight is not None}
        profiles.set_corrections(study, person.id, by_hand)


def reset_sliders(study: Study, person: Person) -> None:
    profiles.set_corrections(study, person.id, {})


@dataclass(frozen=True)
class BlindTest:
    trial: Trial | None  # The one to take now; None when the questions are used up.
    taken: int
    wins: Estimate | None  # Ties count half.
    made_by: str
    written_ahead: bool  # Whether their answers are the best of those written ahead, as in a room.
    same: int  # Prompts left out because the person's answer was the base answer itself.


class Previews:
    def __init__(self, space: Workspace, in_room: bool) -> None:
        self._space = space
        self._in_room = in_room
        self._kept = KeptAnswers()
        self._moves = Counter[int]()  # By person: how often their sliders' preview was outdated.

    @property
    def _written_ahead(self) -> bool:
        return self._in_room and bool(self._space.caches.ready().scored.candidates)

    def prompts(self) -> tuple[list[Prompt], list[Prompt]]:
        """Those that the reveal and the sliders show, and those kept unseen for the blind test."""
        scored = self._space.caches.ready().scored
        if self._written_ahead:
            every = candidates.prompts(scored)
        else:
            every = candidates.choose_prompts(scored.questionnaire, self._space.study.settings.seed)
        shown = math.ceil(len(every) / 3)
        return every[:shown], every[shown:]

    def _events(
        self, person: Person, work: Callable[[Compare], Result]
    ) -> Generator[Event[Result], None, None]:
        if self._written_ahead:  # No model is called, so there is no progress to show.
            with self._space.fitted_in_turn(person) as fitted:
                result = work(partial(_from_candidates, fitted))
            yield Finished(result)
        else:
            require_labels(self._space.study, person)
            yield Progress("Starting")
            yield from answers.streamed(
                self._space, person, lambda own: work(replace(own, kept=self._kept).compare)
            )

    def reveal(self, person: Person) -> Iterator[Event[Comparison]]:
        """The first sight of their model. In a room, it is where their taste shows best."""

        def telling(comparison: Comparison) -> tuple[list[bool], bool, float]:
            gain = sum(difference.gap * difference.weight for difference in comparison.differences)
            whole = comparison.personal.finished and comparison.base.finished
            return [reason.shows for reason in comparison.reasons], whole, gain

        shown, _ = self.prompts()
        tried = shown if self._written_ahead else shown[:1]
        return self._events(person, lambda compare: max(map(compare, tried), key=telling))

    def numbered(self, person: Person, number: int) -> Iterator[Event[Comparison]]:
        """The answers to one of the shown prompts, under the sliders. `stop` ends it early."""
        moves = self._moves[person.id]
        shown, _ = self.prompts()
        prompt = shown[min(max(number, 0), len(shown) - 1)]
        with closing(self._events(person, lambda compare: compare(prompt))) as events:
            yield from takewhile(lambda _: self._moves[person.id] == moves, events)

    def stop(self, person: Person) -> None:
        self._moves[person.id] += 1

    def blind_test(self, person: Person) -> Iterator[Event[BlindTest]]:
        """The test so far, with a new trial if need be. No prompt is used twice."""
        _, unseen = self.prompts()

        def current(compare: Compare) -> BlindTest:
            trials = stored.trials(self._space.study, person.id)
            same = 0
            if all(trial.won is not None for trial in trials):
                used = {trial.prompt for trial in trials}
                for comparison in (compare(prompt) for prompt in unseen if prompt not in used):
                    if comparison.personal.route == "base":
                        raise StudioError(NOTHING_TO_TEST)
                    if comparison.personal.text != comparison.base.text:
                        trials = self._add_trial(person, comparison, trials)
                        break
                    same += 1
            results = [trial.won for trial in trials if trial.won is not None]
            return BlindTest(
                trial=next((trial for trial in trials if trial.won is None), None),
                taken=len(results),
                wins=win_rate(sum(results), len(results)) if results else None,
                made_by=", ".join(dict.fromkeys(trial.made_by for trial in trials)),
                written_ahead=self._written_ahead,
                same=same,
            )

        return self._events(person, current)

    def _add_trial(
        self, person: Person, comparison: Comparison, before: list[Trial]
    ) -> list[Trial]:
        """Store a trial, and return them all. Much may have happened while it was being written."""
        study, base = self._space.study, comparison.base
        side = secrets.randbelow(2)  # Not seeded: nothing that the person knows may give it away.
        texts = [base.text]
        texts.insert(side, comparison.personal.text)
        with study.person_locks[person.id]:
            study.person(person.id)  # They may have been erased.
            still_asked = candidates.choose_prompts(study.questionnaire, study.settings.seed)
            if not (self._written_ahead or comparison.prompt in still_asked):
                raise StudioError("The study's questions have just changed. Open this tab again.")
            if stored.trials(study, person.id) == before:  # Or another tab has added one.
                made_by = f"{base.model} on {base.device}"
                stored.add_trial(study, person.id, comparison.prompt, texts, side, made_by)
            return stored.trials(study, person.id)


def _from_candidates(fitted: Fitted, prompt: Prompt) -> Comparison:
    both = answers.from_candidates(fitted, prompt)
    return both if fitted.taste else Comparison(prompt, both.base, both.base, [], [])
