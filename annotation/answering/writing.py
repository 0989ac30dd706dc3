"""Have the worker write some answers side by side. Nothing here knows whom they are for."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cachetools import LRUCache

from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from fast_core.data import Decoding, Drafts, Progress, Prompt, Sample

KEPT_ANSWERS = 1_000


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


@dataclass(frozen=True)
class Writer:
    """Its client's report gets each draft, as `Writing`."""

    client: ModelClient
    decoding: Decoding
    seed: int
    kept: KeptAnswers = field(default_factory=KeptAnswers)

    def blank(self, recipe: Recipe) -> Answer:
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

    def write(
        self, asked: Prompt, recipes: Sequence[Recipe], done: Sequence[Answer] = ()
    ) -> list[Answer]:
        """Write these recipes side by side. They are reported and returned after those `done`."""
        known = [self.kept.get(recipe) or self.blank(recipe) for recipe in recipes]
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
            task = tasks.Write(model, list(requests), self.decoding, self.seed, most_rows)
            known = answers(self.client.run(task, report))
        for recipe, answer in zip(recipes, known, strict=True):
            self.kept.keep(recipe, answer)
        return [*done, *known]
