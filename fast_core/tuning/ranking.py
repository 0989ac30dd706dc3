"""Put a profile to work on new answers: reward them, pick the best, and word a hint from its weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fast_core.data import Message, Prompt, Report, Response, Sample, silent
from fast_core.features import Feature, relevance
from fast_core.scoring import measured
from fast_core.scoring.scale import Scale
from fast_core.scoring.scorers import Backend, score

# These make poor instructions: either nobody wants their low end, or they name no style.
UNSTEERABLE = ("relevance", "empty", "ending", "repetition", "copied", "overlap", "tidy")
HINT_FEATURES, HINT_SHARE = 3, 0.4  # At most so many, each at least this share of the largest weight.
ECHO_SHARE, RELEVANT_SHARE, MOST_REPETITION = 0.5, 0.6, 0.2
QUOTED = re.compile(r'"([^"]+)"')


class Reward(Protocol):
    @property
    def embedder(self) -> str: ...

    def rate(
        self, responses: Sequence[Response], backend: Backend, report: Report, contests: np.ndarray | None = None
    ) -> np.ndarray:
        """Each response's reward. `contests` numbers groups of responses of which only the best matters."""

    def wishes(self) -> list[str]:
        """What to ask of an answer, strongest wish first."""


@dataclass(frozen=True)
class RewardModel:
    features: tuple[Feature, ...]
    scale: Scale
    weights: np.ndarray
    embedder: str

    def rate(
        self,
        responses: Sequence[Response],
        backend: Backend,
        report: Report = silent,
        contests: np.ndarray | None = None,
    ) -> np.ndarray:
        return self.scale.in_order(score(self.features, responses, backend, report).values) @ self.weights

    def only(self, columns: Sequence[int]) -> "RewardModel":
        kept = list(columns)
        scale = Scale(self.scale.centre[kept], self.scale.deviation[kept])
        return RewardModel(tuple(self.features[i] for i in kept), scale, self.weights[kept], self.embedder)

    def wishes(self) -> list[str]:
        """The wanted ends of the strongest features, strongest first."""
        ranked = [i for i in np.argsort(-np.abs(self.weights)) if steerable(self.features[i])][:HINT_FEATURES]
        return [
            self.features[i].high if self.weights[i] > 0 else self.features[i].low
            for i in ranked
            if abs(self.weights[i]) > HINT_SHARE * abs(self.weights[ranked[0]])
        ]


@dataclass(frozen=True)
class Ranked:
    """One prompt's samples, best first."""

    samples: list[Sample]
    rewards: np.ndarray


def steerable(feature: Feature) -> bool:
    return feature.measure not in UNSTEERABLE and feature.source != "embedding direction"


def steer(prompt: Prompt, wishes: Sequence[str]) -> Prompt:
    """The prompt with a hint after its last turn."""
    if not wishes:
        return prompt
    last = prompt[-1]
    return (*prompt[:-1], Message(last.role, f"{last.content}\n\nMake your answer {'; '.join(wishes)}."))


def tidied(sample: Sample) -> Sample:
    """The sample up to its last whole sentence, and without the quotes around it that a hint often brings on.

    A small model's answers mostly run past the token limit. If those always lost, everybody would be taught brevity.
    """
    quoted = QUOTED.fullmatch(text := measured.whole_sentences(sample))
    return replace(sample, text=quoted[1] if quoted else text)


def closeness(embedder: str, responses: Sequence[Response], backend: Backend, report: Report) -> np.ndarray:
    """Of each response to its prompt."""
    return score([relevance(embedder)], responses, backend, report).values[:, 0]


def fitness(prompt: Prompt, samples: Sequence[Sample], close: np.ndarray, prefer_finished: bool = True) -> list[tuple]:
    """How fit each sample is to show or to learn from; a greater tuple is fitter.

    A reward for style is blind to an answer that only echoes the prompt, is off topic, loops or is cut off.
    So those guards come before the reward, in that order, and one gives way only when no sample passes it.
    """
    asked, words = set(measured.words(prompt[-1].content)), [measured.words(sample.text) for sample in samples]
    answers = np.array(
        [bool(own) and not (set(own) <= asked and len(set(own)) > ECHO_SHARE * len(asked)) for own in words]
    )
    on_topic = close >= RELEVANT_SHARE * close[answers].max(initial=0)
    fresh = [measured.repetition(own) <= MOST_REPETITION for own in words]
    whole = [sample.finished or not prefer_finished for sample in samples]
    return list(zip(map(bool, words), answers, on_topic, fresh, whole, strict=True))


def best(prompt: Prompt, samples: Sequence[Sample], rewards: np.ndarray, close: np.ndarray) -> int:
    """The highest reward among the fittest samples."""
    fit = fitness(prompt, samples, close)
    return max(range(len(samples)), key=lambda i: (fit[i], rewards[i]))


def rank(
    reward: Reward,
    prompts: Sequence[Prompt],
    candidates: Sequence[Sequence[Sample]],
    backend: Backend,
    report: Report,
    prefer_finished: bool = True,
    winners_only: bool = False,
) -> list[Ranked]:
    """Order each prompt's candidates by fitness, then reward. With `winners_only`, those that cannot win go unrated."""
    owner = np.repeat(np.arange(len(prompts)), [len(own) for own in candidates])
    samples = [sample for own in candidates for sample in own]
    responses = [Response(prompts[i], sample.text) for i, sample in zip(owner.tolist(), samples, strict=True)]
    close = closeness(reward.embedder, responses, backend, report)
    fits = [fitness(prompts[i], own, close[owner == i], prefer_finished) for i, own in enumerate(candidates)]
    fit = [one for own in fits for one in own]
    rated = np.flatnonzero([not winners_only or one == max(own) for own in fits for one in own])
    rewards = np.full(len(samples), -np.inf)
    rewards[rated] = reward.rate([responses[i] for i in rated], backend, report, owner[rated] if winners_only else None)
    orders = [
        sorted(np.flatnonzero(owner == i), key=lambda row: (fit[row], rewards[row]), reverse=True)
        for i in range(len(prompts))
    ]
    kept = 1 if winners_only else None
    return [Ranked([samples[row] for row in order[:kept]], rewards[order[:kept]]) for order in orders]
