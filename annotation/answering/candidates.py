"""Answers written and scored ahead of a demo, so that a room has its best of N at once."""

import random
from dataclasses import dataclass

import numpy as np

from annotation.learning import built_in, steps
from annotation.learning.analysis import Caches, Scored
from annotation.runtime import tasks
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.data import Decoding, Prompt, prompt_text, within
from fast_core.tuning import prompting
from fast_core.tuning.guard import Ruling
from fast_core.tuning.ranking import in_order, steerable
from storage import answers
from storage.answers import Candidate
from storage.questions import BUILT_IN, Questionnaire

PROMPTS = 12  # That the app asks by itself: in the reveal, the sliders and the blind test.
LONG_PROMPT = 400  # Characters. Longer prompts are taken only when there are too few others.
# Features whose two ends each get an answer.
COUNTED_HINTS = 4
DESCRIBED_HINTS = 1


@dataclass(frozen=True)
class Pick:
    base: Candidate
    personal: Candidate
    among: int
    z: np.ndarray  # Of the personal answer.
    gaps: np.ndarray  # z(personal) - z(base)
    ruling: Ruling


def choose_prompts(questionnaire: Questionnaire, seed: int) -> list[Prompt]:
    if set(questionnaire.authors) == {BUILT_IN}:
        return built_in.unseen_prompts()[:PROMPTS]
    asked = [question.prompt for question in questionnaire.asked_questions]
    random.Random(seed).shuffle(asked)
    return sorted(asked, key=lambda prompt: len(prompt_text(prompt)) > LONG_PROMPT)[:PROMPTS]


def hints(scored: Scored) -> list[str]:
    """What each answer to a prompt is asked to be. The first, with no hint, is the base answer."""
    usable = [feature for feature in scored.features if steerable(feature)]
    counted = [feature for feature in usable if feature.measure]
    described = [feature for feature in usable if not feature.measure]
    ends = [""]
    for feature in counted[:COUNTED_HINTS] + described[:DESCRIBED_HINTS]:
        ends += [feature.low, feature.high]
    return ends


def fill(study: LiveStudy, caches: Caches, client: ModelClient, decoding: Decoding) -> None:
    """Write each candidate that this model has not yet written whole, saving as it goes."""
    scored = steps.score(study, caches, client)
    seed = study.settings.seed
    model = client.model
    wanted = choose_prompts(scored.questionnaire, seed)
    every_hint = hints(scored)
    written = {
        (answer.prompt, answer.hint): answer
        for answer in scored.candidates
        if answer.model == model
    }

    def save() -> None:
        keys = [(prompt, hint) for prompt in wanted for hint in every_hint]
        answers.replace_candidates(study, [written[key] for key in keys if key in written])

    whole = {key for key, answer in written.items() if answer.finished}
    for done, hint in enumerate(every_hint):  # A hint at a time, so that the model reads it once.
        if lacking := [prompt for prompt in wanted if (prompt, hint) not in whole]:
            hinted = [prompting.with_style(prompt, [hint] if hint else []) for prompt in lacking]
            report = within(client.report, "Writing the room's answers", done, 1, len(every_hint))
            samples = client.run(tasks.SampleMany(model, hinted, decoding, seed), report)
            device = client.device_of(model)
            for prompt, sample in zip(lacking, samples, strict=True):
                written[prompt, hint] = Candidate(
                    prompt, sample.text, sample.finished, hint, model, device
                )
            save()
    save()
    steps.analyse(study, caches, client)


def prompts(scored: Scored) -> list[Prompt]:
    return list(dict.fromkeys(answer.prompt for answer in scored.candidates))


def has_answers(scored: Scored, prompt: Prompt, model: str) -> bool:
    """Whether this model has written a choice of answers to this prompt."""
    return sum((answer.prompt, answer.model) == (prompt, model) for answer in scored.candidates) > 1


def pick(scored: Scored, prompt: Prompt, weights: np.ndarray) -> Pick:
    """Choose the candidate that these weights like best, of those that answer and are whole."""
    [base, *_] = rows = [
        row for row, answer in enumerate(scored.candidates) if answer.prompt == prompt
    ]
    rows = [row for row in rows if scored.candidates[row].finished] or rows
    z = scored.scale.soft_clipped(scored.candidate_scores[rows])
    [chosen, *_], ruling = in_order([scored.candidate_checks[row] for row in rows], z @ weights)
    return Pick(
        base=scored.candidates[base],
        personal=scored.candidates[rows[chosen]],
        among=len(rows),
        z=z[chosen],
        gaps=z[chosen] - scored.scale.soft_clipped(scored.candidate_scores[base]),
        ruling=ruling,
    )
