"""Put a profile to work on new answers: reward them, pick the best, and word a hint from its weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core import measured
from fast_core.data import Message, Prompt, Report, Response, Sample, silent
from fast_core.features import Feature, relevance
from fast_core.reward import Scale
from fast_core.scoring import Backend, score

# These make poor instructions: either nobody wants their low end, or they name no style.
UNSTEERABLE = ("relevance", "empty", "ending", "repetition", "copied", "overlap", "tidy")
HINT_FEATURES, HINT_SHARE = 3, 0.4  # At most so many, each at least this share of the largest weight.
ECHO_SHARE, RELEVANT_SHARE, MOST_REPETITION = 0.5, 0.6, 0.2


@dataclass(frozen=True)
class RewardModel:
    features: tuple[Feature, ...]
    scale: Scale
    weights: np.ndarray
    embedder: str

    def rate(
        self, responses: Sequence[Response], backend: Backend, report: Report = silent
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each response's reward, and its closeness to the prompt."""
        scores = score([*self.features, relevance(self.embedder)], responses, backend, report).values
        return self.scale.in_order(scores[:, :-1]) @ self.weights, scores[:, -1]

    def wishes(self) -> list[str]:
        """The wanted ends of the strongest features, strongest first."""
        ranked = [i for i in np.argsort(-np.abs(self.weights)) if steerable(self.features[i])][:HINT_FEATURES]
        return [
            self.features[i].high if self.weights[i] > 0 else self.features[i].low
            for i in ranked
            if abs(self.weights[i]) > HINT_SHARE * abs(self.weights[ranked[0]])
        ]


def steerable(feature: Feature) -> bool:
    return feature.measure not in UNSTEERABLE and feature.source != "embedding direction"


def steer(prompt: Prompt, wishes: Sequence[str]) -> Prompt:
    """The prompt with a hint after its last turn."""
    if not wishes:
        return prompt
    last = prompt[-1]
    return (*prompt[:-1], Message(last.role, f"{last.content}\n\nMake your answer {'; '.join(wishes)}."))


def best(
    prompt: Prompt, samples: Sequence[Sample], rewards: np.ndarray, closeness: np.ndarray, prefer_finished: bool = True
) -> int:
    """The highest reward among the samples that are fit to show or to learn from.

    A reward for style is blind to an answer that only echoes the prompt, is off topic, loops or is cut off.
    So those guards come first, in that order, and one gives way only when no sample passes it.
    """
    asked, words = set(measured.words(prompt[-1].content)), [measured.words(sample.text) for sample in samples]
    answers = np.array(
        [bool(own) and not (set(own) <= asked and len(set(own)) > ECHO_SHARE * len(asked)) for own in words]
    )
    closest = closeness[answers].max(initial=0)

    def standing(i: int) -> tuple:
        on_topic, fresh = closeness[i] >= RELEVANT_SHARE * closest, measured.repetition(words[i]) <= MOST_REPETITION
        return bool(words[i]), answers[i], on_topic, fresh, samples[i].finished or not prefer_finished, rewards[i]

    return max(range(len(samples)), key=standing)
