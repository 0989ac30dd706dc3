"""Answers sampled and scored ahead of time, so that a personalised one needs no wait."""

import math
import random
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from annotation.learning import built_in, steps
from annotation.learning.analysis import Scored
from annotation.learning.caches import Caches
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import Priority
from fast_core.data import Decoding, Prompt, prompt_text
from fast_core.errors import StudioError
from fast_core.text import whole_sentences
from fast_core.tuning.ranking import in_order, steer, steerable
from fast_core.tuning.sense import Ruling
from storage import answers
from storage.answers import Pooled
from storage.questions import BUILT_IN, Questionnaire

PROMPTS = 12
LONG_PROMPT = 400  # Characters. Longer prompts are pooled only when there are too few others.
# Features whose two ends each get a sample.
COUNTED_HINTS = 3
DESCRIBED_HINTS = 2
DECODING = Decoding(max_tokens=128, temperature=0.7, top_k=20, top_p=0.9)


@dataclass(frozen=True)
class Pick:
    base: Pooled
    personal: Pooled
    among: int
    gaps: np.ndarray  # z(personal) - z(base)
    ruling: Ruling


def prompts_to_sample(questionnaire: Questionnaire, seed: int) -> list[Prompt]:
    if set(questionnaire.authors) == {BUILT_IN}:
        return built_in.unseen_prompts()[:PROMPTS]
    asked = [question.prompt for question in questionnaire.asked_questions]
    random.Random(seed).shuffle(asked)
    return sorted(asked, key=lambda prompt: len(prompt_text(prompt)) > LONG_PROMPT)[:PROMPTS]


def _hints(scored: Scored) -> list[str]:
    """What each sample of a prompt is asked to be. The first, with no hint, is the base answer."""
    usable = [feature for feature in scored.features if steerable(feature)]
    counted = [feature for feature in usable if feature.measure]
    described = [feature for feature in usable if not feature.measure]
    hints = [""]
    for feature in counted[:COUNTED_HINTS] + described[:DESCRIBED_HINTS]:
        hints += [feature.low, feature.high]
    return hints


def fill(study: LiveStudy, caches: Caches, client: ModelClient) -> None:
    """Sample the pool, unless this model has already sampled it for these prompts."""
    # Scoring holds a lock that others wait for, so it never runs at the pool's low priority.
    urgent = replace(client, priority=Priority.SHARED)
    scored = steps.score(study, caches, urgent)
    seed = study.settings.seed
    model = client.model
    wanted = prompts_to_sample(scored.questionnaire, seed)
    sampled = {(answer.prompt, answer.model) for answer in scored.pool}
    if sampled == {(prompt, model) for prompt in wanted}:
        return

    requests = list(product(wanted, _hints(scored)))
    hinted = [steer(prompt, [hint] if hint else []) for prompt, hint in requests]
    samples = client.run(tasks.SampleMany(model, hinted, DECODING, seed))
    device = client.device_of(model)
    pooled = [
        Pooled(prompt, whole_sentences(sample), sample.finished, hint, model, device)
        for (prompt, hint), sample in zip(requests, samples, strict=True)
    ]
    answers.replace_pool(study, pooled)
    steps.analyse(study, caches, urgent)


def prompts(scored: Scored) -> list[Prompt]:
    return list(dict.fromkeys(answer.prompt for answer in scored.pool))


def open_and_blind(scored: Scored) -> tuple[list[Prompt], list[Prompt]]:
    """The prompts that the sliders show, and those kept unseen for the blind test."""
    pooled = prompts(scored)
    if not pooled:
        raise StudioError(
            "The sample answers for this are still being written. That can take a few minutes."
        )
    shown = math.ceil(len(pooled) / 3)
    return pooled[:shown], pooled[shown:]


def pick(scored: Scored, prompt: Prompt, weights: np.ndarray) -> Pick:
    """Choose the pooled answer that these weights like best, of those that answer."""
    rows = [row for row, answer in enumerate(scored.pool) if answer.prompt == prompt]
    if not rows:
        raise StudioError(
            "The pool has no answers to that prompt. Use another route, such as steered."
        )
    pooled = [scored.pool[row] for row in rows]
    z = scored.scale.soft_clipped(scored.pool_scores[rows])
    [chosen, *_], ruling = in_order([scored.pool_verdicts[row] for row in rows], z @ weights)
    return Pick(
        base=pooled[0],
        personal=pooled[chosen],
        among=len(pooled),
        gaps=z[chosen] - z[0],
        ruling=ruling,
    )
