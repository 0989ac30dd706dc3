"""Put a profile to work on new answers: reward them, rank them, and take the best of N."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fast_core.data import Decoding, Message, Prompt, Report, Response, Sample, silent
from fast_core.features import Feature, relevance
from fast_core.scoring.scale import Scale
from fast_core.scoring.scorers import Backend, score
from fast_core.text import whole_sentences
from fast_core.tuning import guard
from fast_core.tuning.guard import GuardResult, Ruling
from fast_core.tuning.prompting import instructions

if TYPE_CHECKING:
    from fast_core.scoring.local_backend import LocalBackend

# These make poor instructions: either nobody wants their low end, or they name no style.
UNSTEERABLE = (
    "relevance", "empty", "whole", "ending", "repetition", "copied", "overlap", "content", "tidy",
)  # fmt: skip
HINT_FEATURES = 3  # At most.
HINT_SHARE = 0.4  # Of the largest weight, which a feature must pass to be in a hint.
# These two are for a model's answers on average. The limits on one answer are in `guard`.
RELEVANT_SHARE = 0.6  # Of the base model's closeness to the prompt.
MOST_REPETITION = 0.2
QUOTED = re.compile(r'"([^"]+)"')

PROMPT_TOKENS = 1_024  # Where many are sampled at once.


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

    def preferences(self) -> list[str]:
        """What to ask of an answer, strongest preference first."""


@dataclass(frozen=True)
class RewardModel:
    """The feature-aware reward, R = λ·z, for answers that have yet to be scored."""

    features: tuple[Feature, ...]
    scale: Scale
    weights: np.ndarray
    embedder: str
    stated: tuple[str, ...] | None = None  # The preferences of the person's verdict and sliders.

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
        return replace(
            self,
            features=tuple(self.features[column] for column in kept),
            scale=Scale(self.scale.centre[kept], self.scale.deviation[kept]),
            weights=self.weights[kept],
        )

    def preferences(self) -> list[str]:
        """The wanted ends of the strongest features, strongest first, unless some are stated."""
        if self.stated is not None:
            return list(self.stated)
        strengths = np.abs(self.weights)
        strongest = [i for i in np.argsort(-strengths) if steerable(self.features[i])]
        preferences = []
        for column in strongest[:HINT_FEATURES]:
            if strengths[column] > HINT_SHARE * strengths[strongest[0]]:
                feature = self.features[column]
                preferences.append(feature.high if self.weights[column] > 0 else feature.low)
        return preferences


def steerable(feature: Feature) -> bool:
    """Whether the feature's ends can be asked for in a hint."""
    return feature.measure not in UNSTEERABLE and feature.named


def steer(prompt: Prompt, preferences: Sequence[str]) -> Prompt:
    """The prompt with a hint after its last turn."""
    if not preferences:
        return prompt
    last = prompt[-1]
    hinted = Message(last.role, f"{last.content}\n\n{instructions(preferences, 'your')}")
    return (*prompt[:-1], hinted)


def trimmed(sample: Sample) -> Sample:
    """Trim a cut-off sample to its last whole sentence, and drop quotes around any whole sample.

    A small model's answers mostly run past the token limit. If those always lost, everybody would
    be trained brevity. The quotes are something that a hint often brings on.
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


def in_order(verdicts: Sequence[GuardResult], rewards: np.ndarray) -> tuple[list[int], Ruling]:
    """Put those that pass the guard first, by reward, and then the others, least bad first."""
    order = sorted(range(len(verdicts)), key=lambda i: (verdicts[i].rank, -rewards[i]))
    winner = order[0]
    favourite = max(order, key=lambda i: rewards[i])  # In a tie, the winner.
    overruled = None if favourite == winner else verdicts[favourite].fault
    return order, Ruling(overruled=overruled, remaining=verdicts[winner].fault)


@dataclass(frozen=True)
class Ranked:
    """One prompt's candidates, best first."""

    samples: list[Sample]
    rewards: np.ndarray
    ruling: Ruling = field(default_factory=Ruling)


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
    """Order each prompt's samples by the guard against nonsense, then by reward.

    With `trim`, the samples are `trimmed` first, and come back that way. A prompt's incumbent, its
    best answer so far, competes as it is. With `winners_only`, each ranking holds only its winner,
    and the reward may stop rating candidates that cannot win.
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

    verdicts = guard.check(responses, reward.embedder, backend, report)
    contests: list[int] = []
    for index, rows in enumerate(rows_of_prompt):
        best_rank = min(verdicts[row].rank for row in rows)
        # Those that the guard rules out race apart, only to show whether it overruled the reward.
        for row in rows:
            ruled_out = verdicts[row].rank > best_rank
            contests.append(index + len(prompts) if ruled_out else index)
    rewards = reward.rate(
        responses, backend, report, contests=np.array(contests) if winners_only else None
    )

    rankings = []
    for rows in rows_of_prompt:
        order, ruling = in_order([verdicts[row] for row in rows], rewards[rows])
        kept = [rows[place] for place in (order[:1] if winners_only else order)]
        rankings.append(Ranked([candidates[row] for row in kept], rewards[kept], ruling))
    return rankings


def sample_many(
    backend: "LocalBackend",
    model: str,
    prompts: Sequence[Prompt],
    decoding: Decoding,
    seed: int,
    report: Report,
) -> list[Sample]:
    """Draw one sample for each prompt, with no adapter."""
    engine = backend.models.engine(model, report)
    fitted = [engine.fit_prompt(prompt, PROMPT_TOKENS) for prompt in prompts]
    return engine.sample(fitted, decoding, seed, report)


def best_of(
    backend: "LocalBackend",
    model: str,
    prompts: Sequence[Prompt],
    reward: Reward,
    *,
    count: int,
    decoding: Decoding,
    seed: int,
    report: Report,
    trim: bool = True,
) -> list[Ranked]:
    """Rank `count` samples for each prompt, and keep the best alone.

    The samples are hinted with no preference, one, two and so on in turn, as a small model's plain
    samples are too alike to choose among.
    """
    preferences = reward.preferences()
    hints = [preferences[: i % (len(preferences) + 1)] for i in range(count)]
    hinted = [steer(prompt, hint) for prompt in prompts for hint in hints]
    drawn = sample_many(backend, model, hinted, decoding, seed, report)
    samples = [drawn[start : start + count] for start in range(0, len(drawn), count)]
    return rank(reward, prompts, samples, backend, report, trim=trim, winners_only=True)
