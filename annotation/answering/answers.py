"""A person's answer to a prompt, by whichever route, and how it differs from the base model's."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from annotation.answering import pool, styles
from annotation.answering.reasons import Reason, reasons
from annotation.answering.routes import BASE_HOW, Recipe, Router
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Decoding, Drafts, Progress, Prompt, Response, Sample
from fast_core.errors import StudioError, Unavailable
from fast_core.reward.differences import Difference, differences
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.style import favourites
from fast_core.tuning.style.taste import Taste
from storage.answers import Pooled
from storage.people import Person

# A small model's less likely words are mostly its wrong ones, and a penalty pushes it to them too.
DECODING = Decoding(temperature=0.3, repetition_penalty=1.05)
BEST_OF = 8
BEST_OF_TEMPERATURE = 0.7  # Its samples have to differ.
PROMPT_LENGTH = 100_000
MOST_TOKENS = 2_048


@dataclass(frozen=True)
class Answer:
    text: str
    route: str  # One of `routes.ROUTES`, or "base".
    how: str  # The route in words.
    model: str
    device: str
    finished: bool = True  # False when the token limit stopped it.
    prompt_cut: bool = False
    prompt_tokens: int = 0  # As the model read it. This and `tokens` are zero from the pool.
    tokens: int = 0

    @property
    def caption(self) -> str:
        caption = f"{self.how}. {self.model} on {self.device}."
        if self.prompt_cut:
            caption += " The prompt was cut for the model."
        if not self.finished:
            caption += " Cut at the token limit."
        return caption


@dataclass(frozen=True)
class Writing(Progress):
    """The answers so far, in the order that `write` will return them."""

    answers: tuple[Answer, ...] = ()
    prompt: Prompt = ()


@dataclass(frozen=True)
class Comparison:
    prompt: Prompt
    base: Answer
    personal: Answer
    differences: list[Difference]  # Of the personal answer from the base one.
    reasons: list[Reason]


class _Copying(Exception):
    """The model is repeating one of its examples in place of an answer."""


def check_prompt(prompt: Prompt) -> None:
    length = sum(len(turn.content) for turn in prompt)
    if not prompt[-1].content.strip() or length > PROMPT_LENGTH:
        raise StudioError(f"Type a prompt of 1 to {PROMPT_LENGTH:,} characters.")


def write(
    study: LiveStudy,
    client: ModelClient,
    analysis: Analysis,
    person: Person,
    prompt: Prompt,
    route: str | None,
    *,
    with_base: bool = False,
    decoding: Decoding | None = None,
    seed: int | None = None,
    may_guess: bool = False,
) -> list[Answer]:
    """Write the person's answer, then the base model's if asked for, reporting `Writing`."""
    check_prompt(prompt)
    seed = study.settings.seed if seed is None else seed
    writer = _Writer(client, prompt, decoding or DECODING, seed)
    with ExitStack() as folders:
        router = Router(study, client, analysis, person, prompt, folders, may_guess)
        if route == "pool":
            personal, base = from_pool(pool.pick(analysis.scored, prompt, router.reward.weights))
            return [_unless_empty(personal), base] if with_base else [_unless_empty(personal)]
        if route == "best-of-n":
            best = _unless_empty(writer.best_of(router.reward))
            return writer.stream([router.base(best.model)], done=[best]) if with_base else [best]

        recipe = router.recipe(route)
        bases = [router.base(recipe.model)] if with_base else []
        try:
            return writer.stream([recipe, *bases])
        except _Copying:
            return writer.stream([router.from_favourites(with_examples=False), *bases])


@dataclass(frozen=True)
class _Writer:
    client: ModelClient
    prompt: Prompt  # As it was asked.
    decoding: Decoding
    seed: int

    def _blank(self, recipe: Recipe) -> Answer:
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

    def best_of(self, reward: RewardModel) -> Answer:
        prompt = self.prompt
        model = self.client.model
        varied = replace(self.decoding, temperature=BEST_OF_TEMPERATURE)
        ranked = self.client.run(tasks.BestOf(model, prompt, reward, BEST_OF, varied, self.seed))
        how = f"Best of {BEST_OF} samples by the profile's reward"
        if ranked.ruling.remark:
            how += f"; {ranked.ruling.remark}"
        return _with_sample(self._blank(Recipe("best-of-n", how, model, prompt)), ranked.samples[0])

    def stream(self, recipes: Sequence[Recipe], done: Sequence[Answer] = ()) -> list[Answer]:
        """Write these recipes side by side. They are reported and returned after those `done`."""
        blanks = [self._blank(recipe) for recipe in recipes]

        def answers(samples: Sequence[Sample], final: bool) -> list[Answer]:
            written = [
                _with_sample(blank, _unless_copied(sample, recipe, final))
                for blank, recipe, sample in zip(blanks, recipes, samples, strict=True)
            ]
            return [*done, *written]

        def report(progress: Progress) -> None:
            if isinstance(progress, Drafts):
                drafts = answers(progress.samples, final=False)
                progress = Writing(
                    progress.stage,
                    remark=progress.remark,
                    answers=tuple(drafts),
                    prompt=self.prompt,
                )
            self.client.report(progress)

        requests = [(recipe.prompt, recipe.adapter) for recipe in recipes]
        task = tasks.Write(recipes[0].model, requests, self.decoding, self.seed)
        written = answers(self.client.run(task, report), final=True)
        _unless_empty(written[0])
        return written


def _unless_empty(answer: Answer) -> Answer:
    if not answer.text.strip():
        raise Unavailable(
            f"The reply of {answer.model} was empty. Ask again, or reword the prompt."
        )
    return answer


def _with_sample(blank: Answer, sample: Sample) -> Answer:
    return replace(blank, text=sample.text, finished=sample.finished, tokens=sample.tokens)


def _unless_copied(sample: Sample, recipe: Recipe, final: bool) -> Sample:
    """Hold back a draft that may yet turn out to copy an example, and stop one that does."""
    if favourites.is_copy(sample.text, recipe.examples, final):
        raise _Copying
    if not final and favourites.may_become_copy(sample.text, recipe.examples):
        return replace(sample, text="")
    return sample


def from_pool(pick: pool.Pick) -> tuple[Answer, Answer]:
    """The person's answer and the base model's."""

    def as_answer(pooled: Pooled, route: str, how: str) -> Answer:
        return Answer(pooled.text, route, how, pooled.model, pooled.device, pooled.finished)

    how = f"Picked from {pick.among} answers sampled ahead of time"
    if pick.personal.hint:
        how += f"; it was asked to be {pick.personal.hint}"
    if pick.ruling.remark:
        how += f"; {pick.ruling.remark}"
    return as_answer(pick.personal, "pool", how), as_answer(pick.base, "base", BASE_HOW)


def compare(
    study: LiveStudy,
    client: ModelClient,
    analysis: Analysis,
    person: Person,
    prompt: Prompt,
    route: str | None,
    may_guess: bool = False,
) -> Comparison:
    """Write both answers, and score them to show how they differ."""
    personal, base = write(
        study, client, analysis, person, prompt, route, with_base=True, may_guess=may_guess
    )
    scored = analysis.scored
    responses = [Response(prompt, personal.text), Response(prompt, base.text)]
    z = scored.scale(CachingBackend(study, client).score(scored.features, responses).values)
    weights = profiles.corrected_weights(study, analysis, person)
    gaps = differences(scored.features, z[0] - z[1], weights)
    taste = styles.taste(study, analysis, person, may_guess)
    return Comparison(prompt, base, personal, gaps, reasons(study, analysis, person, taste, gaps))


def compare_pooled(
    study: LiveStudy, analysis: Analysis, person: Person, prompt: Prompt, taste: Taste | None
) -> Comparison:
    """The same from the pool. No model is called."""
    scored = analysis.scored
    weights = profiles.corrected_weights(study, analysis, person)
    pick = pool.pick(scored, prompt, weights)
    personal, base = from_pool(pick)
    gaps = differences(scored.features, pick.gaps, weights)
    return Comparison(prompt, base, personal, gaps, reasons(study, analysis, person, taste, gaps))
