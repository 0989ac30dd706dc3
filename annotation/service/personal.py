"""What a person gets for their labels: a profile, an adapter and answers."""

import secrets
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from annotation import commands
from annotation.answering import (
    adapters,
    answers,
    blind_test,
    chat,
    examples,
    model_card,
    sliders,
    styles,
)
from annotation.answering.answers import Comparison
from annotation.answering.examples import Examples
from annotation.answering.writing import Answer, KeptAnswers
from annotation.labelling.limits import AnswersUnderWay
from annotation.learning import feature_sets, leanings, profiles
from annotation.learning.analysis import Scored
from annotation.runtime import streaming
from annotation.runtime.client import ModelClient
from annotation.runtime.jobs import Running
from annotation.runtime.live_study import match_name
from annotation.runtime.streaming import Event, Finished
from annotation.runtime.worker import Priority
from annotation.workspace import Workspace
from fast_core.data import Progress, Prompt, Report, Response, ask, silent
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.tuning.presets import Round, TuningProgress
from fast_core.tuning.style.taste import Taste
from storage import people
from storage.jobs import Job
from storage.people import Person

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class TasteView:
    profile: profiles.Profile
    taste: Taste | None
    leanings: list[leanings.Leaning]


@dataclass(frozen=True)
class ProfileView:
    profile: profiles.Profile
    scored: Scored
    # By name: the feature, with its lowest- and its highest-scoring response.
    ends: dict[str, tuple[Feature, list[Response], list[Response]]]


@dataclass(frozen=True)
class TuningView:
    running: Running | None
    last_job: Job | None
    adapter: adapters.Tuning | None
    rounds: tuple[Round, ...]  # Of the running job, or else of the adapter.
    can_fold: bool  # Whether an adapter can be folded for download. False while a job runs.
    other_model: str  # The one that adapters are made for, if it is not the one that answers.


@dataclass(frozen=True)
class SlidersView:
    sliders: list[sliders.Slider]
    prompts: list[Prompt]


@dataclass(frozen=True)
class ChatOptions:
    """What a caller of the chat API may set. None leaves it to the app."""

    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    seed: int | None
    stops: Sequence[str]
    route: str | None


def _fits(
    method: "Callable[Concatenate[Personal, Person, Arguments], Result]",
) -> "Callable[Concatenate[Personal, Person, Arguments], Result]":
    """Mark a method that fits a person's profile for their page, and so competes with clicks."""

    def in_turn(
        self: "Personal",
        person: Person,
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        with self._space.clicks.fitting(person.id):
            return method(self, person, *arguments, **keywords)

    return in_turn


class Personal:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._study = space.study
        self._caches = space.caches
        self._answers = AnswersUnderWay()
        self._kept = KeptAnswers()
        self._moves = Counter[int]()  # By person: how often their sliders' preview was outdated.

    @_fits
    def taste(self, person: Person) -> TasteView:
        analysis = self._caches.ready()
        fitted = profiles.fit(self._study, analysis, person)
        belief = profiles.uncertain_belief(analysis, fitted)
        return TasteView(
            profile=profiles.profile(self._study, analysis, person),
            taste=styles.taste(self._study, analysis, person),
            leanings=leanings.at_a_glance(
                analysis.scored, belief, analysis.scored.likings(fitted.choices)
            ),
        )

    @_fits
    def profile(self, person: Person) -> ProfileView:
        analysis = self._caches.ready()
        scored = analysis.scored
        ends = {}
        for column, feature in enumerate(scored.features):
            lowest, highest = feature_sets.extremes(scored, column, count=1)
            ends[feature.name] = feature, lowest, highest
        return ProfileView(profiles.profile(self._study, analysis, person), scored, ends)

    @_fits
    def portable_prompt(self, person: Person) -> str | None:
        """A prompt to take to any assistant, or None while they have no clear taste."""
        analysis = self._caches.ready()
        taste = styles.taste(self._study, analysis, person)
        return styles.portable_prompt(analysis.scored, taste, examples=False) if taste else None

    def tuning(self, person: Person) -> TuningView:
        jobs = self._space.jobs
        running = next(iter(jobs.active(person.id)), None)
        adapter = adapters.latest(self._study, person)
        if running:
            progress = running.progress
            rounds = progress.rounds if isinstance(progress, TuningProgress) else ()
        else:
            rounds = adapter.rounds if adapter else ()
        return TuningView(
            running=running,
            last_job=jobs.latest("tune", person.id),
            adapter=adapter,
            rounds=rounds,
            can_fold=not running and self.can_fold(person),
            other_model=self._space.client().other_tuned_model if self._space.host.engines else "",
        )

    def can_fold(self, person: Person) -> bool:
        analysis = self._caches.analysis
        if analysis is None:
            return False
        return model_card.can_fold(self._study, self._space.client(), analysis, person)

    def start_tuning(self, person: Person, preset: str) -> None:
        machine = self._space.host.machine
        if preset == "paper" and (machine is None or machine.device == "cpu"):
            raise StudioError(
                "Without a GPU that would hold up everybody for hours. "
                "Choose Refine, or use the tune command."
            )
        commands.start_tuning(self._space, self._space.client(), person, preset)

    def cancel_tuning(self, person: Person) -> bool:
        """Stop a person's tuning, and say whether there was any."""
        return self._space.jobs.cancel_for(person.id)

    def write_adapter(self, person: Person, path: Path) -> None:
        client = self._space.client(priority=Priority.TYPED)
        model_card.write(self._study, client, self._caches.ready, person, path)

    def compare_answers(
        self, person: Person, text: str, route: str
    ) -> Generator[Event[Comparison], None, None]:
        """Answer a typed prompt for the person and as the base model, yielding `Writing`."""
        analysis = self._caches.ready()

        def compare(report: Report) -> Comparison:
            client = self._client_of(person, report)
            with self._answers.one_more(person.id):
                return answers.compare(self._study, client, analysis, person, ask(text), route)

        return streaming.events(compare)

    def read_ahead(self, person: Person) -> None:
        """Get the model ready for a question of theirs, unless it has better things to do."""
        if self._answers.any() or self._space.jobs.active():
            return
        with suppress(StudioError), self._answers.one_more(person.id):  # Asking will tell them.
            answers.read_ahead(self._study, self._client_of(person), self._caches.ready(), person)

    def reveal(self, person: Person, in_room: bool) -> Generator[Event[Comparison], None, None]:
        """Like `compare_answers`, on a question of our choosing."""
        return self._from_examples(person, in_room, Examples.reveal)

    def _is_pooled(self, in_room: bool) -> bool:
        return in_room and bool(self._caches.ready().scored.pool)

    def _from_examples(
        self, person: Person, in_room: bool, work: Callable[[Examples], Result]
    ) -> Generator[Event[Result], None, None]:
        analysis = self._caches.ready()
        pooled = self._is_pooled(in_room)

        def run(report: Report) -> Result:
            client = self._client_of(person, report)
            turn = self._space.clicks.fitting if pooled else self._answers.one_more
            with turn(person.id):
                return work(Examples(self._study, client, analysis, person, self._kept, pooled))

        if pooled:  # No model is called, so there is no progress to show.
            yield Finished(run(silent))
        else:
            yield Progress("Starting")
            yield from streaming.events(run)

    def _client_of(self, person: Person, report: Report = silent) -> ModelClient:
        return replace(self._space.client(report, Priority.TYPED), person=person.id)

    @_fits
    def sliders(self, person: Person, in_room: bool) -> SlidersView:
        analysis = self._caches.ready()
        prompts, _ = examples.prompts(self._study, analysis, self._is_pooled(in_room))
        return SlidersView(sliders.sliders(self._study, analysis, person), prompts)

    def preview(
        self, person: Person, prompt_number: int, in_room: bool
    ) -> Iterator[Event[Comparison]]:
        """The answers under the sliders as they stand. It ends early once they are moved again."""
        moves = self._moves[person.id]
        events = self._from_examples(person, in_room, lambda own: own.numbered(prompt_number))
        with closing(events):
            yield from takewhile(lambda _: self._moves[person.id] == moves, events)

    def stop_preview(self, person: Person) -> None:
        self._moves[person.id] += 1

    def move_slider(self, person: Person, key: int, value: float) -> None:
        sliders.correct(self._study, person, {key: value})
        self.stop_preview(person)

    def reset_sliders(self, person: Person) -> None:
        sliders.reset(self._study, person)
        self.stop_preview(person)

    def blind_test(
        self, person: Person, in_room: bool
    ) -> Generator[Event[blind_test.BlindTest], None, None]:
        return self._from_examples(person, in_room, blind_test.current)

    def answer_trial(self, person: Person, trial_id: int, picked: int | None) -> None:
        blind_test.answer(self._study, person, trial_id, picked)

    def people_with_labels(self) -> list[Person]:
        labelled = self._caches.ready().rows
        return [person for person in people.annotators(self._study) if person.id in labelled]

    def person_called(self, name: str) -> Person | None:
        return match_name(people.annotators(self._study), name)

    def chat(
        self, person: Person, prompt: Prompt, options: ChatOptions
    ) -> Generator[tuple[str, Answer], None, None]:
        """Answer a conversation in pieces, each with the answer as it then stands."""
        profiles.require_labels(self._study, person)
        answers.check_prompt(prompt)
        analysis = self._caches.ready()
        usual = answers.DECODING
        request = chat.ChatRequest(
            prompt=prompt,
            decoding=replace(
                usual,
                max_tokens=options.max_tokens or usual.max_tokens,
                temperature=usual.temperature
                if options.temperature is None
                else options.temperature,
                top_p=usual.top_p if options.top_p is None else options.top_p,
            ),
            seed=secrets.randbits(31) if options.seed is None else options.seed % 2**63,
            stops=options.stops,
            route=options.route,
        )
        client = self._client_of(person)
        with self._answers.one_more(person.id):
            yield from chat.pieces(self._study, client, analysis, person, request)
