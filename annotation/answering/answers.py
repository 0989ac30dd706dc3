"""A person's answer to a prompt, by whichever route, and how it differs from the base model's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from annotation.answering import adapters, pool
from annotation.answering.adapters import Tuning
from annotation.learning import profiles
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Decoding, Drafts, Progress, Prompt, Response, Sample
from fast_core.errors import StudioError
from fast_core.reward.differences import Difference, differences
from fast_core.tuning.ranking import RewardModel, steer
from storage.answers import Pooled
from storage.people import Person

ROUTES = ("adapter", "pool", "steered", "best-of-n")
DECODING = Decoding()
BEST_OF = 8
PROMPT_LENGTH = 100_000
MOST_TOKENS = 2_048
BASE_HOW = "Base model, no hint"


@dataclass(frozen=True)
class Answer:
    text: str
    route: str  # One of ROUTES, or "base".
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


@dataclass(frozen=True)
class Comparison:
    base: Answer
    personal: Answer
    differences: list[Difference]  # Of the personal answer from the base one.


@dataclass(frozen=True)
class _Recipe:
    """What a route gives the model."""

    how: str
    model: str
    prompt: Prompt
    adapter: str | None = None


def check_prompt(prompt: Prompt) -> None:
    length = sum(len(turn.content) for turn in prompt)
    if not prompt[-1].content.strip() or length > PROMPT_LENGTH:
        raise StudioError(f"Type a prompt of 1 to {PROMPT_LENGTH:,} characters.")


def _default_route(scored: Scored, tuning: Tuning | None, prompt: Prompt) -> str:
    if tuning:
        return "adapter"
    return "pool" if prompt in pool.prompts(scored) else "steered"


def _recipe(
    client: ModelClient,
    route: str,
    person: Person,
    prompt: Prompt,
    reward: RewardModel,
    tuning: Tuning | None,
) -> _Recipe:
    if route == "adapter":
        if tuning is None:
            raise StudioError(
                f"{person.name} has no adapter yet. Tune first, or use another route."
            )
        how = "Tuned adapter, no hint"
        if tuning.out_of_date:
            how += f"; out of date, as {' and '.join(tuning.out_of_date)}"
        return _Recipe(how, tuning.model, prompt, tuning.folder)
    if route == "steered":
        if wishes := reward.wishes():
            how = f"Prompt steered to be {'; '.join(wishes)}"
        else:
            how = "Not steered: no weight to steer by"
        return _Recipe(how, client.model, steer(prompt, wishes))
    if route == "best-of-n":
        return _Recipe(f"Best of {BEST_OF} samples by the profile's reward", client.model, prompt)
    raise StudioError(f"There is no route called {route!r}. Choose one of: {', '.join(ROUTES)}.")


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
) -> list[Answer]:
    """Write the person's answer, then the base model's if asked for, reporting `Writing`.

    With no route: their adapter if they have one, else the pool if it has this prompt, else a hint.
    """
    check_prompt(prompt)
    scored = analysis.scored
    decoding = decoding or DECODING
    seed = study.settings.seed if seed is None else seed
    reward = scored.reward_model(profiles.corrected_weights(study, analysis, person))
    tuning = adapters.latest(study, person)
    route = route or _default_route(scored, tuning, prompt)
    if route == "pool":
        personal, base = from_pool(pool.pick(scored, prompt, reward.weights))
        return [personal, base] if with_base else [personal]

    recipe = _recipe(client, route, person, prompt, reward, tuning)
    prompt_tokens, prompt_cut = client.run(tasks.MeasurePrompt(recipe.model, recipe.prompt))
    blank = Answer(
        text="",
        route=route,
        how=recipe.how,
        model=recipe.model,
        device=client.device_of(recipe.model),
        prompt_cut=prompt_cut,
        prompt_tokens=prompt_tokens,
    )
    blanks = [blank]
    ready: list[Sample] = []  # The best of N is chosen whole. Everything else is streamed.
    requests: list[tuple[Prompt, str | None]] = []
    if route == "best-of-n":
        task = tasks.BestOf(recipe.model, prompt, reward, BEST_OF, decoding, seed)
        ready.append(client.run(task))
    else:
        requests.append((recipe.prompt, recipe.adapter))
    if with_base:
        blanks.append(replace(blank, route="base", how=BASE_HOW))
        requests.append((prompt, None))

    def filled(streamed: Sequence[Sample]) -> list[Answer]:
        return [
            replace(answer, text=sample.text, finished=sample.finished, tokens=sample.tokens)
            for answer, sample in zip(blanks, [*ready, *streamed], strict=True)
        ]

    def report(progress: Progress) -> None:
        if isinstance(progress, Drafts):
            progress = Writing(progress.stage, answers=tuple(filled(progress.samples)))
        client.report(progress)

    return filled(client.run(tasks.Write(recipe.model, requests, decoding, seed), report))


def from_pool(pick: pool.Pick) -> tuple[Answer, Answer]:
    """The person's answer and the base model's."""

    def as_answer(pooled: Pooled, route: str, how: str) -> Answer:
        return Answer(pooled.text, route, how, pooled.model, pooled.device, pooled.finished)

    how = f"Picked from {pick.among} answers sampled ahead of time"
    if pick.personal.hint:
        how += f"; it was asked to be {pick.personal.hint}"
    return as_answer(pick.personal, "pool", how), as_answer(pick.base, "base", BASE_HOW)


def compare(
    study: LiveStudy,
    client: ModelClient,
    analysis: Analysis,
    person: Person,
    prompt: Prompt,
    route: str | None,
) -> Comparison:
    """Write both answers, and score them to show how they differ."""
    personal, base = write(study, client, analysis, person, prompt, route, with_base=True)
    scored = analysis.scored
    responses = [Response(prompt, personal.text), Response(prompt, base.text)]
    z = scored.scale(CachingBackend(study, client).score(scored.features, responses).values)
    weights = profiles.corrected_weights(study, analysis, person)
    return Comparison(base, personal, differences(scored.features, z[0] - z[1], weights))
