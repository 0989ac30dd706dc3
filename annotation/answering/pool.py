"""Answers sampled and scored ahead of time, so that a personalised one needs no wait."""

import random
from dataclasses import dataclass, replace

import numpy as np

from annotation.labelling import built_in
from annotation.learning import steps
from annotation.learning.analysis import Scored
from annotation.runtime.worker import Priority
from annotation.workspace import Work
from fast_core.data import Decoding, Prompt, Sample, prompt_text
from fast_core.errors import StudioError
from fast_core.scoring.measured import whole_sentences
from fast_core.tuning.ranking import best, steer, steerable
from storage import answers
from storage.answers import Pooled
from storage.questions import BUILT_IN

PROMPTS = 12
COUNTED_HINTS, DESCRIBED_HINTS = 3, 2  # Features whose two ends each get a sample.
DECODING = Decoding(max_tokens=128, temperature=0.7, top_k=20, top_p=0.9)


@dataclass(frozen=True)
class Pick:
    base: Pooled
    personal: Pooled
    among: int
    differences: np.ndarray  # z(personal) - z(base)


def _prompts(scored: Scored, seed: int) -> list[Prompt]:
    questionnaire = scored.questionnaire
    if set(questionnaire.authors) == {BUILT_IN}:
        return built_in.unseen_prompts()[:PROMPTS]
    own = [question.prompt for question in questionnaire.asked_questions]
    random.Random(seed).shuffle(own)
    return sorted(own, key=lambda prompt: len(prompt_text(prompt)) > 400)[:PROMPTS]


def fill(work: Work) -> None:
    """Sample the pool, unless this model has already sampled it for these prompts."""
    space = work.space
    # Scoring holds a lock that others wait for, so it never runs at the pool's low priority.
    urgent = replace(work, priority=Priority.SHARED)
    scored = steps.score(urgent)
    prompts = _prompts(scored, space.settings.seed)
    if {(a.prompt, a.model) for a in scored.pool} == {(prompt, work.model) for prompt in prompts}:
        return
    usable = [feature for feature in scored.features if steerable(feature)]
    hinted = [f for f in usable if f.measure][:COUNTED_HINTS] + [f for f in usable if not f.measure][:DESCRIBED_HINTS]
    asked = [(prompt, hint) for prompt in prompts for hint in ["", *(end for f in hinted for end in (f.low, f.high))]]
    requests = [steer(prompt, [hint] if hint else []) for prompt, hint in asked]
    samples = work.call("sample_many", work.model, requests, DECODING, space.settings.seed)
    answers.replace_pool(
        space.study,
        [
            Pooled(prompt, whole_sentences(sample), sample.finished, hint, work.model, work.device_of(work.model))
            for (prompt, hint), sample in zip(asked, samples, strict=True)
        ],
    )
    steps.analyse(urgent)


def prompts(scored: Scored) -> list[Prompt]:
    return list(dict.fromkeys(answer.prompt for answer in scored.pool))


def open_and_blind(scored: Scored) -> tuple[list[Prompt], list[Prompt]]:
    """The prompts that the sliders show, and those kept for the blind test, so that it stays blind."""
    if not (pooled := prompts(scored)):
        raise StudioError("The pool of answers is still being sampled. Try again in a moment.")
    shown = -(-len(pooled) // 3)
    return pooled[:shown], pooled[shown:]


def pick(scored: Scored, prompt: Prompt, weights: np.ndarray) -> Pick:
    rows = [row for row, answer in enumerate(scored.pool) if answer.prompt == prompt]
    if not rows:
        raise StudioError("The pool has no answers to that prompt. Use another route, such as steered.")
    z, closeness = scored.scale.in_order(scored.pool_scores[rows, :-1]), scored.pool_scores[rows, -1]
    # Every pooled answer was trimmed to whole sentences, so none is held back for being cut off.
    chosen = best(prompt, [Sample(scored.pool[row].text, True) for row in rows], z @ weights, closeness)
    return Pick(scored.pool[rows[0]], scored.pool[rows[chosen]], len(rows), z[chosen] - z[0])
