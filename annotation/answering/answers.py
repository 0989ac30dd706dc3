"""A person's answer to a prompt, by whichever route, and how it differs from the base model's."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from annotation.answering import adapters, candidates, style_models
from annotation.answering.adapters import Tuning
from annotation.answering.style_models import StyleModel
from annotation.answering.writing import Answer, KeptAnswers, Recipe, Writer
from annotation.learning.backend import WorkerBackend
from annotation.learning.person_fit import NO_TASTE, Fitted
from annotation.runtime import tasks, wire
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.wire import Event
from annotation.runtime.worker import ModelClient
from annotation.workspace import Workspace
from fast_core.data import Decoding, Prompt, Report, Response, ask
from fast_core.errors import StudioError, Unavailable
from fast_core.features import an_answer_that
from fast_core.reward.effects import Difference, differences
from fast_core.reward.verdict import Stated
from fast_core.text import counted
from fast_core.tuning import prompting
from storage.answers import Candidate
from storage.people import Person

TAILS = (5, 95)  # The percentiles of the study's responses that mark a feature's two ends.

ROUTES = ("steered", "adapter", "best-of-n")
BASE_HOW = "Base model, no hint"
NO_TASTE_HOW = f"{NO_TASTE}, so this is the base model's answer"
TOLD = "given the person's own statements"
# A small model's less likely words are mostly its wrong ones, and a penalty pushes it to them too.
DECODING = Decoding(max_tokens=1_024, temperature=0.3, repetition_penalty=1.05)
BEST_OF = 8
BEST_OF_TEMPERATURE = 0.7  # Its samples have to differ.
PROMPT_LENGTH = 100_000
MOST_TOKENS = 2_048

Result = TypeVar("Result")


@dataclass(frozen=True)
class Reason:
    preference: str
    shows: bool  # Whether their answer has it.
    by_hand: bool
    source: str  # Of the counts below: "picks" or "feedback".
    agreed: int  # Their choices that went this way,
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
    stated = {one.column: one for one in fitted.likings}
    found = []
    for (column, amount), preference in zip(taste.wanted.items(), taste.preferences, strict=True):
        end = np.sign(amount)
        by_hand = column in taste.by_hand
        liking = Stated(column, amount > 0, 0, 0, ()) if by_hand else stated[column]
        found.append(
            Reason(
                preference=preference,
                shows=is_at_the_top(end * z[column], end * fitted.typical_values(column)),
                by_hand=by_hand,
                source=liking.source,
                agreed=liking.agreed,
                differed=liking.differed,
            )
        )
    return found


@dataclass(frozen=True)
class Comparison:
    prompt: Prompt
    base: Answer
    personal: Answer
    differences: list[Difference]  # Of the personal answer from the base one.
    reasons: list[Reason]


def check_prompt(prompt: Prompt) -> None:
    length = sum(len(turn.content) for turn in prompt)
    if not prompt[-1].content.strip() or length > PROMPT_LENGTH:
        raise StudioError(f"Type a prompt of 1 to {PROMPT_LENGTH:,} characters.")


def from_candidates(fitted: Fitted, prompt: Prompt) -> Comparison:
    """Compare two answers that were written ahead. No model is called."""
    fitted = fitted.without_private()  # They are rated only on the study's features.
    pick = candidates.pick(fitted.scored, prompt, fitted.weights)

    def as_answer(written: Candidate, route: str, how: str) -> Answer:
        return Answer(written.text, route, how, written.model, written.device, written.finished)

    how = f"Best of {counted(pick.among, 'answer')} written ahead of time"
    if pick.personal.hint:
        how += f"; the model was asked for {an_answer_that([pick.personal.hint])}"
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
                recipe = self._with_statements(self._recipe(prompt, route, folders))
                base = Recipe("base", BASE_HOW, recipe.model, prompt)
                written = self._writer.write(prompt, [recipe, base] if with_base else [recipe])
        if not written[0].text.strip():
            raise Unavailable(
                f"The reply of {written[0].model} was empty. Ask again, or reword the prompt."
            )
        return written

    def compare(self, prompt: Prompt, route: str | None = None) -> Comparison:
        """Write both answers, and score them to show how they differ."""
        personal, base = self.write(prompt, route, with_base=True)
        fitted = self.fitted
        responses = [Response(prompt, personal.text), Response(prompt, base.text)]
        z = fitted.scale(WorkerBackend(self.client).score(fitted.features, responses).values)
        gaps = differences(fitted.features, z[0] - z[1], fitted.weights)
        return Comparison(prompt, base, personal, gaps, reasons(fitted, z[0]))

    @property
    def _seed(self) -> int:
        return self.study.settings.seed if self.seed is None else self.seed

    @property
    def _writer(self) -> Writer:
        return Writer(self.client, self.decoding, self._seed, self.kept)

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

    def _with_statements(self, recipe: Recipe) -> Recipe:
        """No adapter holds a person's own words, so they go into the prompt on every route."""
        if not (statements := self.fitted.statements):
            return recipe
        prompt = prompting.with_style(recipe.prompt, (), statements)
        if recipe.route == "base":
            return Recipe("steered", steered_how(self.fitted), recipe.model, prompt)
        return replace(recipe, how=f"{recipe.how}; {TOLD}", prompt=prompt)

    def _best_available(self, prompt: Prompt, tuning: Tuning | None, folders: ExitStack) -> Recipe:
        """An adapter, if it is for the very model that answers, and else the prompt.

        A tuned adapter that is passed over is named, as the person may expect it.
        """
        base_model, taste = self.client.engine.adapts, self.fitted.taste
        if taste and max(taste.wanted) >= len(self.fitted.scored.features):
            return self._steered(prompt)  # No adapter knows a private feature.
        if tuning and tuning.model == base_model and not tuning.passed_over:
            return _tuned(prompt, tuning) if self._has_taste else _no_taste(prompt, base_model)
        # A folded adapter could not tell the questions that a content fits from the others.
        may_fold = base_model and not (taste and taste.has_content)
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
        return Recipe("steered", _asked_for(taste.preferences), model, steered)

    def _folded(self, prompt: Prompt, style_model: StyleModel, folders: ExitStack) -> Recipe:
        model, taste = style_model.training_set.model, self.fitted.without_private().taste
        if taste is None:
            return _no_taste(prompt, model)
        folder = folders.enter_context(self.study.scratch.inside())
        style_model.fold_into(taste, folder)
        how = f"Adapter folded from the style model, for {an_answer_that(taste.preferences)}"
        return Recipe("adapter", how, model, prompt, str(folder))

    def _best_of(self, prompt: Prompt, with_base: bool) -> list[Answer]:
        fitted, model = self.fitted, self.client.model
        told = prompting.with_style(prompt, (), fitted.statements)
        if candidates.has_answers(fitted.scored, told, model):
            both = from_candidates(fitted, prompt)
            return [both.personal, both.base] if with_base else [both.personal]
        varied = replace(self.decoding, temperature=BEST_OF_TEMPERATURE)
        task = tasks.BestOf(model, told, fitted.reward, BEST_OF, varied, self._seed)
        ranked = self.client.run(task)
        how = f"Best of {BEST_OF} samples by the profile's reward"
        if ranked.ruling.remark:
            how += f"; {ranked.ruling.remark}"
        best = self._writer.blank(Recipe("best-of-n", how, model, told)).holding(ranked.samples[0])
        base = Recipe("base", BASE_HOW, model, prompt)
        return self._writer.write(prompt, [base] if with_base else [], done=[best])


def _asked_for(preferences: Sequence[str]) -> str:
    return f"Asked for {an_answer_that(preferences)}"


def steered_how(fitted: Fitted) -> str:
    """What is in a person's prompt, in words."""
    if not fitted.taste:
        return TOLD.capitalize() if fitted.statements else NO_TASTE_HOW
    return _asked_for(fitted.preferences) + (f"; {TOLD}" if fitted.statements else "")


def _no_taste(prompt: Prompt, model: str) -> Recipe:
    return Recipe("base", NO_TASTE_HOW, model, prompt)


def _tuned(prompt: Prompt, tuning: Tuning) -> Recipe:
    how = "Tuned adapter, no hint"
    if tuning.out_of_date:
        how += f"; out of date, as {' and '.join(tuning.out_of_date)}"
    return Recipe("adapter", how, tuning.model, prompt, tuning.folder)


def streamed(
    space: Workspace, person: Person, work: Callable[[Answerer], Result]
) -> Generator[Event[Result], None, None]:
    """Do work for a person's page, within their limit, and yield its progress and its result."""
    space.caches.ready()  # Refused here, so that the page knows to try again.

    def run(report: Report) -> Result:
        with space.answers_under_way.one_more(person.id):
            fitted = space.fitted_so_far(person)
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
            space.study, client, space.fitted_so_far(person), replace(DECODING, max_tokens=1)
        )
        if not client.engine.metered:
            answerer.write(ask("?"), route=None, with_base=True)
