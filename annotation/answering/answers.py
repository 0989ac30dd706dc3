"""A person's answer to a prompt, by whichever route, and how it differs from the base model's."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from annotation.answering import pool, styles
from annotation.answering.reasons import Reason, reasons
from annotation.answering.routes import BASE_HOW, Recipe, Router
from annotation.answering.writing import Answer, KeptAnswers, Writer, unless_empty
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Decoding, Prompt, Response, ask
from fast_core.errors import StudioError
from fast_core.reward.differences import Difference, differences
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.style.taste import Taste
from storage.answers import Pooled
from storage.people import Person

# A small model's less likely words are mostly its wrong ones, and a penalty pushes it to them too.
DECODING = Decoding(max_tokens=1_024, temperature=0.3, repetition_penalty=1.05)
BEST_OF = 8
BEST_OF_TEMPERATURE = 0.7  # Its samples have to differ.
PROMPT_LENGTH = 100_000
MOST_TOKENS = 2_048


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
    kept: KeptAnswers | None = None,
) -> list[Answer]:
    """Write the person's answer, then the base model's if asked for, reporting `Writing`."""
    check_prompt(prompt)
    seed = study.settings.seed if seed is None else seed
    writer = Writer(client, prompt, decoding or DECODING, seed, kept or KeptAnswers())
    with ExitStack() as folders:
        router = Router(study, client, analysis, person, prompt, folders)
        if route != "best-of-n" or not router.has_taste:
            recipe = router.no_taste(client.model) if route == "best-of-n" else router.recipe(route)
            written = writer.stream([recipe, router.base(recipe.model)] if with_base else [recipe])
        elif pool.has_answers(analysis.scored, prompt, client.model):
            personal, base = from_pool(pool.pick(analysis.scored, prompt, router.reward.weights))
            written = [personal, base] if with_base else [personal]
        else:
            best = _best_of(writer, router.reward)
            written = writer.stream([router.base(best.model)] if with_base else [], done=[best])
    unless_empty(written[0])
    return written


def read_ahead(study: LiveStudy, client: ModelClient, analysis: Analysis, person: Person) -> None:
    """Have the model read all of the person's prompt but the question, while they type that."""
    if client.engine.metered:
        return
    writer = Writer(client, ask("?"), replace(DECODING, max_tokens=1), 0, KeptAnswers())
    with ExitStack() as folders:
        router = Router(study, client, analysis, person, writer.prompt, folders)
        recipe = router.recipe(None)
        writer.stream([recipe, router.base(recipe.model)])


def _best_of(writer: Writer, reward: RewardModel) -> Answer:
    client, prompt = writer.client, writer.prompt
    varied = replace(writer.decoding, temperature=BEST_OF_TEMPERATURE)
    ranked = client.run(tasks.BestOf(client.model, prompt, reward, BEST_OF, varied, writer.seed))
    how = f"Best of {BEST_OF} samples by the profile's reward"
    if ranked.ruling.remark:
        how += f"; {ranked.ruling.remark}"
    return writer.blank(Recipe("best-of-n", how, client.model, prompt)).holding(ranked.samples[0])


def from_pool(pick: pool.Pick) -> tuple[Answer, Answer]:
    """The person's answer and the base model's."""

    def as_answer(pooled: Pooled, route: str, how: str) -> Answer:
        return Answer(pooled.text, route, how, pooled.model, pooled.device, pooled.finished)

    how = f"Best of {pick.among} answers written ahead of time"
    if pick.personal.hint:
        how += f"; it was asked to be {pick.personal.hint}"
    if pick.ruling.remark:
        how += f"; {pick.ruling.remark}"
    return as_answer(pick.personal, "best-of-n", how), as_answer(pick.base, "base", BASE_HOW)


def compare(
    study: LiveStudy,
    client: ModelClient,
    analysis: Analysis,
    person: Person,
    prompt: Prompt,
    route: str | None = None,
    kept: KeptAnswers | None = None,
) -> Comparison:
    """Write both answers, and score them to show how they differ."""
    personal, base = write(
        study,
        client,
        analysis,
        person,
        prompt,
        route,
        with_base=True,
        kept=kept,
    )
    scored = analysis.scored
    responses = [Response(prompt, personal.text), Response(prompt, base.text)]
    z = scored.scale(CachingBackend(study, client).score(scored.features, responses).values)
    weights = profiles.corrected_weights(study, analysis, person)
    gaps = differences(scored.features, z[0] - z[1], weights)
    taste = styles.taste(study, analysis, person)
    return Comparison(prompt, base, personal, gaps, reasons(study, analysis, person, taste, z[0]))


def compare_pooled(
    study: LiveStudy, analysis: Analysis, person: Person, prompt: Prompt, taste: Taste | None
) -> Comparison:
    """The same from the pool. No model is called."""
    scored = analysis.scored
    weights = profiles.corrected_weights(study, analysis, person)
    pick = pool.pick(scored, prompt, weights)
    personal, base = from_pool(pick)
    if taste is None:
        return Comparison(prompt, base, base, [], [])
    gaps = differences(scored.features, pick.gaps, weights)
    return Comparison(prompt, base, personal, gaps, reasons(study, analysis, person, taste, pick.z))
