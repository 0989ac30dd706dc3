"""A person's answer to a prompt, by whichever route, and how it differs from the base model's."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from annotation.answering import adapters, pool
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.workspace import Work
from fast_core.data import Decoding, Progress, Prompt, Response, Sample
from fast_core.errors import StudioError
from fast_core.tuning.ranking import steer
from storage.people import Person

ROUTES = ("adapter", "pool", "steered", "best-of-n")
DECODING = Decoding()
BEST_OF = 8
PROMPT_LENGTH, MOST_TOKENS = 100_000, 2_048


@dataclass(frozen=True)
class Answer:
    text: str
    route: str  # One of ROUTES, or "base".
    how: str  # The route in words.
    model: str
    device: str
    finished: bool = True  # False when the token limit stopped it.
    prompt_cut: bool = False
    prompt_tokens: int = 0  # As the model read it. These two are zero for an answer from the pool.
    tokens: int = 0

    @property
    def caption(self) -> str:
        cuts = " The prompt was cut for the model." * self.prompt_cut + " Cut at the token limit." * (not self.finished)
        return f"{self.how}. {self.model} on {self.device}.{cuts}"


@dataclass(frozen=True)
class Comparison:
    base: Answer
    personal: Answer
    differences: dict[str, tuple[float, float]]  # By feature: z(personal) - z(base), and the person's weight.


def check_prompt(prompt: Prompt) -> None:
    if not prompt[-1].content.strip() or sum(len(turn.content) for turn in prompt) > PROMPT_LENGTH:
        raise StudioError(f"Type a prompt of 1 to {PROMPT_LENGTH:,} characters.")


def write(
    work: Work,
    analysis: Analysis,
    person: Person,
    prompt: Prompt,
    route: str | None,
    with_base: bool = False,
    decoding: Decoding | None = None,
    seed: int | None = None,
) -> list[Answer]:
    """The person's answer, then the base model's if asked for. Drafts of them are reported as they grow.

    With no route: their adapter if they have one, else the pool if it has this prompt, else a hint.
    """
    check_prompt(prompt)
    space, scored = work.space, analysis.scored
    decoding, seed = decoding or DECODING, space.settings.seed if seed is None else seed
    reward = scored.reward_model(profiles.corrected(space, analysis, person)[1])
    tuning = adapters.latest(space, person)
    route = route or ("adapter" if tuning else "pool" if prompt in pool.prompts(scored) else "steered")
    if route == "pool":
        return from_pool(pool.pick(scored, prompt, reward.weights))[: 1 + with_base]

    request: tuple[Prompt, str | None] | None = None
    if route == "adapter":
        if tuning is None:
            raise StudioError(f"{person.name} has no adapter yet. Tune first, or use another route.")
        stale = f"; out of date, as {' and '.join(tuning.out_of_date)}" if tuning.out_of_date else ""
        model, request, how = tuning.model, (prompt, tuning.folder), f"Tuned adapter, no hint{stale}"
    elif route == "steered":
        wishes = reward.wishes()
        model, request = work.model, (steer(prompt, wishes), None)
        how = f"Prompt steered to be {'; '.join(wishes)}" if wishes else "Not steered: no weight to steer by"
    elif route == "best-of-n":
        model, how = work.model, f"Best of {BEST_OF} samples by the profile's reward"
    else:
        raise StudioError(f"There is no route called {route!r}. Choose one of: {', '.join(ROUTES)}.")

    size, cut = work.call("prompt_size", model, request[0] if request else prompt)
    blank = Answer("", route, how, model, work.device_of(model), prompt_cut=cut, prompt_tokens=size)
    blanks = [blank] + [replace(blank, route="base", how="Base model, no hint")] * with_base
    done: list[Sample] = [] if request else work.call("best_of", model, [prompt], reward, BEST_OF, decoding, seed)

    def filled(samples: list[Sample]) -> list[Answer]:
        return [replace(answer, **asdict(sample)) for answer, sample in zip(blanks, done + samples, strict=True)]

    def report(progress: Progress) -> None:
        drafts = isinstance(progress.detail, tuple)
        work.report(replace(progress, detail=filled(list(progress.detail))) if drafts else progress)

    requests = ([request] if request else []) + [(prompt, None)] * with_base
    folders = [folder for _, folder in requests if folder]
    return filled(work.call("write", model, requests, decoding, seed, report=report, folders=folders))


def from_pool(pick: pool.Pick) -> list[Answer]:
    hint = f"; it was asked to be {pick.personal.hint}" if pick.personal.hint else ""
    how = f"Picked from {pick.among} answers sampled ahead of time{hint}"
    return [
        Answer(pooled.text, route, words, pooled.model, pooled.device, pooled.finished)
        for pooled, route, words in ((pick.personal, "pool", how), (pick.base, "base", "Base model, no hint"))
    ]


def compare(work: Work, analysis: Analysis, person: Person, prompt: Prompt, route: str | None) -> Comparison:
    with work.space.answering.place(person.id):
        personal, base = write(work, analysis, person, prompt, route, with_base=True)
    scored = analysis.scored
    z = scored.scale(work.score(scored.features, [Response(prompt, a.text) for a in (personal, base)]).values)
    weights = profiles.corrected(work.space, analysis, person)[1]
    return Comparison(base, personal, by_feature(analysis, z[0] - z[1], weights))


def by_feature(analysis: Analysis, differences: np.ndarray, weights: np.ndarray) -> dict[str, tuple[float, float]]:
    names = (feature.name for feature in analysis.scored.features)
    return dict(zip(names, zip(differences.tolist(), weights.tolist(), strict=True), strict=True))
