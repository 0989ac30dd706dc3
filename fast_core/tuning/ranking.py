"""Put a profile to work on new answers: reward them, rank them, and word a hint from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from fast_core.data import Message, Prompt, Report, Response, Sample, silent
from fast_core.features import Feature, relevance
from fast_core.scoring.scale import Scale
from fast_core.scoring.scorers import Backend, score
from fast_core.text import repetition, whole_sentences, words

# These make poor instructions: either nobody wants their low end, or they name no style.
UNSTEERABLE = ("relevance", "empty", "ending", "repetition", "copied", "overlap", "tidy")
HINT_FEATURES = 3  # At most.
HINT_SHARE = 0.4  # Of the largest weight, which a feature must pass to be in a hint.
ECHO_SHARE = 0.5  # Of the prompt's words. An answer with more, and no others, is an echo.
RELEVANT_SHARE = 0.6  # Of the best closeness to the prompt. An answer with less is off topic.
MOST_REPETITION = 0.2
QUOTED = re.compile(r'"([^"]+)"')


class Reward(Protocol):
    @property
    def embedder(self) -> str:
        """The model that measures closeness to the prompt."""

    def rate(
        self,
        responses: Sequence[Response],
        backend: Backend,
        report: Report,
        contests: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each response's reward. `contests` numbers groups of which only the best matters."""

    def wishes(self) -> list[str]:
        """What to ask of an answer, strongest wish first."""


@dataclass(frozen=True)
class RewardModel:
    """The feature-aware reward, R = λ·z, for answers that have yet to be scored."""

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
        scores = score(self.features, responses, backend, report).values
        return self.scale.soft_clipped(scores) @ self.weights

    def only(self, columns: Sequence[int]) -> "RewardModel":
        """The same reward on these features alone."""
        kept = list(columns)
        return RewardModel(
            features=tuple(self.features[column] for column in kept),
            scale=Scale(self.scale.centre[kept], self.scale.deviation[kept]),
            weights=self.weights[kept],
            embedder=self.embedder,
        )

    def wishes(self) -> list[str]:
        """The wanted ends of the strongest features, strongest first."""
        strengths = np.abs(self.weights)
        strongest = [i for i in np.argsort(-strengths) if steerable(self.features[i])]
        wishes = []
        for column in strongest[:HINT_FEATURES]:
            if strengths[column] > HINT_SHARE * strengths[strongest[0]]:
                feature = self.features[column]
                wishes.append(feature.high if self.weights[column] > 0 else feature.low)
        return wishes


def steerable(feature: Feature) -> bool:
    """Whether the feature's ends can be asked for in a hint."""
    return feature.measure not in UNSTEERABLE and feature.source != "embedding direction"


def steer(prompt: Prompt, wishes: Sequence[str]) -> Prompt:
    """The prompt with a hint after its last turn."""
    if not wishes:
        return prompt
    last = prompt[-1]
    hinted = Message(last.role, f"{last.content}\n\nMake your answer {'; '.join(wishes)}.")
    return (*prompt[:-1], hinted)


def trimmed(sample: Sample) -> Sample:
    """Trim a cut-off sample to its last whole sentence, and drop quotes around any whole sample.

    A small model's answers mostly run past the token limit. If those always lost, everybody would
    be taught brevity. The quotes are something that a hint often brings on.
    """
    text = whole_sentences(sample)
    if quoted := QUOTED.fullmatch(text):
        text = quoted[1]
    return replace(sample, text=text)


def closeness(
    embedder: str, responses: Sequence[Response], backend: Backend, report: Report
) -> np.ndarray:
    """The cosine similarity of each response to its prompt."""
    return score([relevance(embedder)], responses, backend, report).values[:, 0]


class Fitness(NamedTuple):
    """The guards that a sample passes. It compares as a tuple, so earlier guards matter more.

    A reward for style is blind to an answer that echoes the prompt, is off topic or loops. So the
    guards come before the reward, and one gives way only when no sample passes it.
    """

    has_words: bool
    answers: bool  # It is more than an echo of the prompt.
    on_topic: bool
    no_loop: bool


def fitness(prompt: Prompt, samples: Sequence[Sample], close: np.ndarray) -> list[Fitness]:
    """Check one prompt's samples against the guards. `close` is their `closeness`."""
    prompt_words = set(words(prompt[-1].content))

    def is_echo(written: set[str]) -> bool:
        return written <= prompt_words and len(written) > ECHO_SHARE * len(prompt_words)

    sample_words = [words(sample.text) for sample in samples]
    answers = np.array([bool(written) and not is_echo(set(written)) for written in sample_words])
    on_topic = close >= RELEVANT_SHARE * close[answers].max(initial=0)
    return [
        Fitness(
            has_words=bool(written),
            answers=bool(answers[i]),
            on_topic=bool(on_topic[i]),
            no_loop=repetition(written) <= MOST_REPETITION,
        )
        for i, written in enumerate(sample_words)
    ]


def best(prompt: Prompt, samples: Sequence[Sample], rewards: np.ndarray, close: np.ndarray) -> int:
    """The index of the highest reward among the fittest samples."""
    fit = fitness(prompt, samples, close)
    return max(range(len(samples)), key=lambda i: (fit[i], rewards[i]))


@dataclass(frozen=True)
class Ranked:
    """One prompt's candidates, best first."""

    samples: list[Sample]
    rewards: np.ndarray


def rank(
    reward: Reward,
    prompts: Sequence[Prompt],
    samples: Sequence[Sequence[Sample]],
    backend: Backend,
    report: Report,
    *,
    trim: bool,
    winners_only: bool = False,
    incumbents: Sequence[Sample | None] = (),
) -> list[Ranked]:
    """Order each prompt's samples by fitness, then by reward.

    With `trim`, the samples are `trimmed` first, and come back that way. A prompt's incumbent, its
    best answer so far, competes as it is. With `winners_only`, each ranking holds only its winner,
    and candidates that cannot win go unrated.
    """
    candidates: list[Sample] = []
    responses: list[Response] = []
    rows_of_prompt: list[range] = []
    for index, (prompt, drawn) in enumerate(zip(prompts, samples, strict=True)):
        entrants = [trimmed(sample) if trim else sample for sample in drawn]
        if incumbents and (incumbent := incumbents[index]):
            entrants.append(incumbent)
        rows_of_prompt.append(range(len(candidates), len(candidates) + len(entrants)))
        candidates += entrants
        responses += [Response(prompt, sample.text) for sample in entrants]

    close = closeness(reward.embedder, responses, backend, report)
    fit: list[Fitness] = []
    rows_to_rate: list[int] = []
    contests: list[int] = []
    for index, rows in enumerate(rows_of_prompt):
        fit += fitness(prompts[index], [candidates[row] for row in rows], close[rows])
        fittest = max(fit[row] for row in rows)
        contenders = [row for row in rows if fit[row] == fittest or not winners_only]
        rows_to_rate += contenders
        contests += [index] * len(contenders)

    rewards = np.full(len(candidates), -np.inf)
    rewards[rows_to_rate] = reward.rate(
        [responses[row] for row in rows_to_rate],
        backend,
        report,
        contests=np.array(contests) if winners_only else None,
    )

    rankings = []
    for rows in rows_of_prompt:
        order = sorted(rows, key=lambda row: (fit[row], rewards[row]), reverse=True)
        if winners_only:
            order = order[:1]
        rankings.append(Ranked([candidates[row] for row in order], rewards[order]))
    return rankings
