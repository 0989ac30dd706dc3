"""A person's answer to a prompt, by whichever route, and how it differs from the base model's."""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

from annotation.answering import adapters, candidates, style_models
from annotation.answering.adapters import Tuning
from annotation.answering.style_models import StyleModel
from annotation.learning.backend import CachingBackend
from annotation.learning.person_fit import NO_TASTE, Fitted
from annotation.runtime import tasks, wire
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.wire import Event
from annotation.runtime.worker import ModelClient
from annotation.workspace import Workspace
from fast_core.data import Decoding, Drafts, Progress, Prompt, Report, Response, Sample, ask
from fast_core.errors import StudioError, Unavailable
from fast_core.reward import verdict
from fast_core.reward.effects import Difference, differences
from fast_core.tuning import prompting
from storage.answers import Candidate
from storage.people import Person

TAILS = (5, 95)  # The percentiles of the study's responses that mark a feature's two ends.

ROUTES = ("steered", "adapter", "best-of-n")
BASE_HOW = "Base model, no hint"
# A small model's less likely words are mostly its wrong ones, and a penalty pushes it to them too.
DECODING = Decoding(max_tokens=1_024, temperature=0.3, repetition_penalty=1.05)
BEST_OF = 8
BEST_OF_TEMPERATURE = 0.7  # Its samples have to differ.
PROMPT_LENGTH = 100_000
MOST_TOKENS = 2_048
KEPT_ANSWERS = 1_000

Result = TypeVar("Result")


@dataclass(frozen=True)
class Reason:
    preference: str
    shows: bool  # Whether their answer has it.
    by_hand: bool
    agreed: int  # Their picks that went this way,
    differed: int  # of those between responses that noticeably differed in it.


def is_at_the_top(value: float, study_values: np.ndarray) -> bool:
    """Whether a z is above the study's average, and in the top third of the study's range.

    Being nearer to that end than the ordinary answer is would not do: five sentences are nearer
    to one than ten are.
    """
    low, high = np.percentile(study_values, TAILS)
    return bool(value > 0 and value >= high - (high - low) / 3)


def reasons(fitted: Fitted, z: np.ndarray) -> list[Reason]:
    """The reasons for an answer with these standardised scores."""
    taste = fitted.taste
    if taste is None:
        return []
    picks = fitted.choices.without_ties()
    pick_gaps = verdict.pick_gaps(fitted.scored.z, picks[-verdict.MOST_PICKS :])
    found = []
    for (column, amount), preference in zip(taste.wanted.items(), taste.preferences, strict=True):
        end = np.sign(amount)
        agreed, differed = verdict.tally(end * pick_gaps[:, column])
        found.append(
            Reason(
                preference=preference,
                shows=is_at_the_top(end * z[column], end * fitted.scored.z[:, column]),
                by_hand=column in taste.by_hand,
                agreed=int(agreed),
                differed=int(differed),
            )
        )
    return found


@dataclass(frozen=True)
class Recipe:
    route: str  # One of ROUTES, or "base".
    how: str  # The route in words.
    model: str
    prompt: Prompt
    adapter: str | None = None


@dataclass(frozen=True)
class Answer:
    text: str
    route: str  # One of ROUTES, or "base".
    how: str  # The route in words.
    model: str
    device: str
    finished: bool = True  # False when the token limit stopped it.
    prompt_cut: bool = False
    prompt_tokens: int = 0  # As the model read it. This and `tokens` are zero for a candidate.
    tokens: int = 0

    @property
    def caption(self) -> str:
        caption = f"{self.how}. {self.model} on {self.device}."
        if self.prompt_cut:
            caption += " The prompt was cut for the model."
        if not self.finished:
            caption += " Cut at the token limit."
        return caption

    def holding(self, sample: Sample) -> "Answer":
        return replace(self, text=sample.text, finished=sample.finished, tokens=sample.tokens)


@dataclass(frozen=True)
class Writing(Progress):
    """The answers so far, in the order in which they will be returned."""

    answers: tuple[Answer, ...] = ()
    prompt: Prompt = ()


@dataclass(frozen=True)
class Comparison:
    prompt: Prompt
    base: Answer
    personal: Answer
    differences: list[Difference]  # Of the personal answer from the base one.
    reasons: list[Reason]


class KeptAnswers:
    """Recent answers to the app's own questions, which are all written with the same settings.

    Everybody gets the same ordinary answer, and people of one taste the same personal one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: LRUCache[tuple[str, Prompt], Answer] = LRUCache(KEPT_ANSWERS)

    def get(self, recipe: Recipe) -> Answer | None:
        with self._lock:
            kept = None if recipe.adapter else self._answers.get((recipe.model, recipe.prompt))
        return replace(kept, route=recipe.route, how=recipe.how) if kept else None

    def keep(self, recipe: Recipe, answer: Answer) -> None:
        if answer.text and not recipe.adapter:
            with self._lock:
                self._answers[recipe.model, recipe.prompt] = answer


def check_prompt(prompt: Prompt) -> None:
    length = sum(len(turn.content) for turn in prompt)
    if not prompt[-1].content.strip() or length > PROMPT_LENGTH:
        raise StudioError(f"Type a prompt of 1 to {PROMPT_LENGTH:,} characters.")


def from_candidates(fitted: Fitted, pick: candidates.Pick) -> Comparison:
    """Compare two answers that were written ahead. No model is called."""

    def as_answer(written: Candidate, route: str, how: str) -> Answer:
        return Answer(written.text, route, how, written.model, written.device, written.finished)

    how = f"Best of {pick.among} answers written ahead of time"
    if pick.personal.hint:
        how += f"; it was asked to be {pick.personal.hint}"
    if pick.ruling.remark:
        how += f"; {pick.ruling.remark}"
    return Comparison(
        prompt=pick.base.prompt,
        base=as_answer(pick.base, "base", BASE_HOW),
        personal=as_answer(pick.personal, "best-of-n", how),
        differences=differences(fitted.scored.features, pick.gaps, fitted.weights),
        reasons=reasons(fitted, pick.z),
    )


@dataclass(frozen=True)
class Answerer:
    """Writes for one person. Its client's report gets each draft, as `Writing`."""

    study: LiveStudy
    client: ModelClient
    fitted: Fitted
    decoding: Decoding = field(default_factory=lambda: DECODING)
    seed: int | None = None  # The study's by default.
    kept: KeptAnswers = field(default_factory=KeptAnswers)

    def write(self, prompt: Prompt, route: str | None, with_base: bool = False) -> list[Answer]:
        """Write the person's answer, and then the base model's if that is asked for."""
        check_prompt(prompt)
        if route == "best-of-n" and self._has_taste:
            written = self._best_of(prompt, with_base)
        else:
            with ExitStack() as folders:  # A folded adapter is too cheap to keep.
                recipe = self._recipe(prompt, route, folders)
                base = Recipe("base", BASE_HOW, recipe.model, prompt)
                written = self._stream(prompt, [recipe, base] if with_base else [recipe])
        if not written[0].text.strip():
            raise Unavailable(
                f"The reply of {written[0].model} was empty. Ask again, or reword the prompt."
            )
        return written

    def compare(self, prompt: Prompt, route: str | None = None) -> Comparison:
        """Write both answers, and score them to show how they differ."""
        personal, base = self.write(prompt, route, with_base=True)
        scored = self.fitted.scored
        responses = [Response(prompt, personal.text), Response(prompt, base.text)]
        rated = CachingBackend(self.study, self.client).score(scored.features, responses)
        z = scored.scale(rated.values)
        gaps = differences(scored.features, z[0] - z[1], self.fitted.weights)
        return Comparison(prompt, base, personal, gaps, reasons(self.fitted, z[0]))

    @property
    def _seed(self) -> int:
        return self.study.settings.seed if self.seed is None else self.seed

    @property
    def _has_taste(self) -> bool:
        """Whether they have any, with a name or without. A reward can follow either."""
        return bool(self.fitted.taste) or self.fitted.has_unnamed_taste

    def _recipe(self, prompt: Prompt, route: str | None, folders: ExitStack) -> Recipe:
        tuning = adapters.latest(self.study, self.fitted.person)
        match route:
            case None | "":
                return self._best_available(prompt, tuning, folders)
            case "steered" | "best-of-n":  # The second only for somebody with no taste.
                return self._steered(prompt)
            case "adapter" if tuning:
                return _tuned(prompt, tuning)
            case "adapter":
                if trained := self._style_model(self.client.tuned_model):
                    return self._folded(prompt, trained, folders)
                raise StudioError(
                    f"{self.fitted.person.name} has no adapter yet. "
                    "Teach or tune first, or use another route."
                )
        raise StudioError(
            f"There is no route called {route!r}. Choose one of: {', '.join(ROUTES)}."
        )

    def _best_available(self, prompt: Prompt, tuning: Tuning | None, folders: ExitStack) -> Recipe:
        """An adapter, if it is for the very model that answers, and else the prompt.

        A tuned adapter that is passed over is named, as the person may expect it.
        """
        base_model = self.client.engine.adapts
        if tuning and tuning.model == base_model and not tuning.passed_over:
            return _tuned(prompt, tuning) if self._has_taste else _no_taste(prompt, base_model)
        # A folded adapter could not tell the questions that a content fits from the others.
        may_fold = base_model and not (self.fitted.taste and self.fitted.taste.has_content)
        trained = self._style_model(base_model) if may_fold else None
        recipe = self._folded(prompt, trained, folders) if trained else self._steered(prompt)
        if tuning is None:
            return recipe
        reason = tuning.passed_over or f"is for another model, {tuning.model}"
        return replace(recipe, how=f"{recipe.how} (the tuned adapter {reason})")

    def _style_model(self, model: str) -> StyleModel | None:
        return style_models.trained(self.study, self.fitted.scored, model)

    def _steered(self, prompt: Prompt) -> Recipe:
        model, taste = self.client.model, self.fitted.taste
        if taste is None:
            return _no_taste(prompt, model)
        steered = prompting.with_style(prompt, taste.preferences)
        return Recipe("steered", f"Asked to be {'; '.join(taste.preferences)}", model, steered)

    def _folded(self, prompt: Prompt, style_model: StyleModel, folders: ExitStack) -> Recipe:
        model, taste = style_model.training_set.model, self.fitted.taste
        if taste is None:
            return _no_taste(prompt, model)
        folder = folders.enter_context(self.study.scratch.inside())
        style_model.fold_into(taste, folder)
        how = f"Adapter folded from the style model, to be {'; '.join(taste.preferences)}"
        return Recipe("adapter", how, model, prompt, str(folder))

    def _best_of(self, prompt: Prompt, with_base: bool) -> list[Answer]:
        fitted, model = self.fitted, self.client.model
        if candidates.has_answers(fitted.scored, prompt, model):
            both = from_candidates(fitted, candidates.pick(fitted.scored, prompt, fitted.weights))
            return [both.personal, both.base] if with_base else [both.personal]
        varied = replace(self.decoding, temperature=BEST_OF_TEMPERATURE)
        task = tasks.BestOf(model, prompt, fitted.reward, BEST_OF, varied, self._seed)
        ranked = self.client.run(task)
        how = f"Best of {BEST_OF} samples by the profile's reward"
        if ranked.ruling.remark:
            how += f"; {ranked.ruling.remark}"
        best = self._blank(Recipe("best-of-n", how, model, prompt)).holding(ranked.samples[0])
        base = Recipe("base", BASE_HOW, model, prompt)
        return self._stream(prompt, [base] if with_base else [], done=[best])

    def _blank(self, recipe: Recipe) -> Answer:
        """The recipe's answer, with no text yet."""
        measuring = tasks.MeasurePrompt(recipe.model, recipe.prompt, self.decoding.max_tokens)
        tokens, cut = self.client.run(measuring)
        return Answer(
            text="",
            route=recipe.route,
            how=recipe.how,
            model=recipe.model,
            device=self.client.device_of(recipe.model),
            prompt_cut=cut,
            prompt_tokens=tokens,
        )

    def _stream(
        self, asked: Prompt, recipes: Sequence[Recipe], done: Sequence[Answer] = ()
    ) -> list[Answer]:
        """Write these recipes side by side. They are reported and returned after those `done`."""
        known = [self.kept.get(recipe) or self._blank(recipe) for recipe in recipes]
        # With no clear taste, both recipes are the same request.
        requests = {
            (recipe.prompt, recipe.adapter): None
            for recipe, answer in zip(recipes, known, strict=True)
            if not answer.text
        }

        def answers(samples: Sequence[Sample]) -> list[Answer]:
            written = dict(zip(requests, samples, strict=True))
            return [
                answer if answer.text else answer.holding(written[recipe.prompt, recipe.adapter])
                for recipe, answer in zip(recipes, known, strict=True)
            ]

        def report(progress: Progress) -> None:
            if isinstance(progress, Drafts):
                drafts = (*done, *answers(progress.samples))
                progress = Writing(progress.stage, answers=drafts, prompt=asked)
            self.client.report(progress)

        if requests:
            model = recipes[0].model
            most_rows = self.client.engine_of(model).most_rows
            task = tasks.Write(model, list(requests), self.decoding, self._seed, most_rows)
            known = answers(self.client.run(task, report))
        for recipe, answer in zip(recipes, known, strict=True):
            self.kept.keep(recipe, answer)
        return [*done, *known]


def _no_taste(prompt: Prompt, model: str) -> Recipe:
    return Recipe("base", f"{NO_TASTE}, so this is the base model's answer", model, prompt)


def _tuned(prompt: Prompt, tuning: Tuning) -> Recipe:
    how = "Tuned adapter, no hint"
    if tuning.out_of_date:
        how += f"; out of date, as {' and '.join(tuning.out_of_date)}"
    return Recipe("adapter", how, tuning.model, prompt, tuning.folder)


def streamed(
    space: Workspace, person: Person, work: Callable[[Answerer], Result]
) -> Generator[Event[Result], None, None]:
    """Do work for a person's page, within their limit, and yield its progress and its result."""
    analysis = space.caches.ready()

    def run(report: Report) -> Result:
        with space.answers_under_way.one_more(person.id):
            fitted = Fitted.of(space.study, analysis, person)
            return work(Answerer(space.study, space.client_of(person, report), fitted))

    return wire.events(run)


def read_ahead(space: Workspace, person: Person) -> None:
    """Have an idle model read all of a person's prompt but the question, while they type that."""
    if space.answers_under_way.any() or space.jobs.active():
        return
    # Any error is left for the question itself to show.
    with suppress(StudioError), space.answers_under_way.one_more(person.id):
        client = space.client_of(person)
        answerer = Answerer(
            space.study, client, space.fitted(person), replace(DECODING, max_tokens=1)
        )
        if not client.engine.metered:
            answerer.write(ask("?"), route=None, with_base=True)
