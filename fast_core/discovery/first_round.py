"""Step 1: find the features on which a questionnaire's responses differ.

Sources propose features and one filter decides. The first round sees nobody's choices.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fast_core.data import Question, Report, Response, silent
from fast_core.discovery import proposals
from fast_core.errors import StudioError
from fast_core.features import Feature, catalogue, relevance, with_unique_names
from fast_core.scoring import measured
from fast_core.scoring.scorers import Backend, scale, score

Route = Literal["catalogue", "model"]

FEATURE_COUNT = 32
DIRECTIONS = 3
MAX_RESPONSES, MAX_JUDGED = 1_200, 200  # Samples of this size settle which features vary.
NEAR_DUPLICATE = 0.75  # Correlation within prompts.
MIN_SPLIT = 0.08  # A feature must tell responses apart on this share of questions.


@dataclass(frozen=True)
class Method:
    """How to discover. `judge` rates the described features; without one the embedder does."""

    embedder: str
    route: Route = "catalogue"
    model: str = ""
    judge: str = ""
    count: int = FEATURE_COUNT
    seed: int = 0

    @classmethod
    def of(cls, current: Sequence[Feature], embedder: str) -> "Method":
        """One that has new features rated as the described ones among these already are."""
        return cls(embedder, judge=next((f.model for f in current if f.scorer == "judge"), ""))

    def assign(self, feature: Feature) -> Feature:
        """Give a described feature its scorer."""
        if feature.measure or feature.source == "embedding direction":
            return feature
        return replace(feature, scorer="judge" if self.judge else "embedding", model=self.judge or self.embedder)


def stock(embedder: str) -> tuple[Feature, ...]:
    """Every feature that can be proposed without reading the questionnaire."""
    return (measured.MEASURED[0], relevance(embedder), *measured.MEASURED[1:], *catalogue(embedder))


def discover(
    questions: Sequence[Question], method: Method, backend: Backend, report: Report = silent
) -> tuple[Feature, ...]:
    questions = _sample(questions, method.seed)
    read = questions
    if method.route == "model" and method.judge:
        questions = _first(questions, MAX_JUDGED)
    responses = [Response(question.prompt, text) for question in questions for text in question.responses]
    owner = np.repeat(np.arange(len(questions)), [len(question.responses) for question in questions])
    if method.route == "model":
        proposed = proposals.from_questions(read, method.model, method.count, method.seed, backend, report)
        candidates = [*(f for f in stock(method.embedder) if f.measure), *map(method.assign, proposed)]
    else:
        candidates = [*stock(method.embedder), *_directions(responses, owner, method.embedder, backend, report)]
    kept = select(candidates, score(candidates, responses, backend, report).values, owner, method.count)
    if not kept:
        raise StudioError("The responses to each prompt are all alike, so there is no feature to find.")
    return with_unique_names([method.assign(feature) for feature in kept])


def usable(questions: Sequence[Question]) -> list[Question]:
    found = [question for question in questions if len(set(question.responses)) > 1]
    if not found:
        raise StudioError("The study has no question with two different responses. Import some first.")
    return found


def _sample(questions: Sequence[Question], seed: int) -> list[Question]:
    shuffled = usable(questions)
    random.Random(seed).shuffle(shuffled)
    return _first(shuffled, MAX_RESPONSES)


def _first(questions: Sequence[Question], responses: int) -> list[Question]:
    totals = np.cumsum([len(question.responses) for question in questions])
    return list(questions[: max(int((totals <= responses).sum()), 1)])


def within_prompts(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Each row less the mean of the rows that answer the same prompt."""
    _, owner, counts = np.unique(owner, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, owner, values)
    return values - (sums / counts[:, None])[owner]


def correlations(values: np.ndarray) -> np.ndarray:
    """Between columns that are already centred; zero for a constant one."""
    unit = values / np.maximum(np.linalg.norm(values, axis=0), 1e-9)
    return unit.T @ unit


def select(candidates: Sequence[Feature], scores: np.ndarray, owner: np.ndarray, count: int) -> list[Feature]:
    """The filter: keep features that separate responses to the same prompt, and drop near duplicates.

    Counted features go first because they are exact, but take at most three places in five, and
    fewer when a model's proposals need the room.
    """
    gaps = within_prompts(scale(candidates, scores)(scores), owner)
    split = np.mean([np.abs(gaps[owner == question]).max(axis=0) > 0.25 for question in np.unique(owner)], axis=0)
    share = gaps.var(axis=0)  # Of a feature's variance, the part that is not down to the prompt.
    # Any direction varies a little, so an embedding feature is ranked by how far responses move along it.
    reach = within_prompts(scores, owner).std(axis=0) * np.sqrt(share)
    varied = [i for i in range(len(candidates)) if split[i] >= MIN_SPLIT or candidates[i].measure == "empty"]
    varied = [i for i in varied if share[i] > 1e-9]
    counted = [i for i in varied if candidates[i].measure]
    described = sorted((i for i in varied if not candidates[i].measure), key=lambda i: -reach[i])

    alike, kept = np.abs(correlations(gaps)), list[int]()
    named = [i for i in described if candidates[i].source != "embedding direction"]
    unnamed = [i for i in described if i not in named]
    proposed = sum(candidates[i].source == "language model" for i in named)
    most_counted = min(count * 3 // 5, max(count - proposed, count // 4))
    for group, limit in ((counted, most_counted), (named, count - len(unnamed)), (unnamed + named, count)):
        for i in group:
            if len(kept) < limit and all(alike[i, j] < NEAR_DUPLICATE for j in kept):
                kept.append(i)
    return [candidates[i] for i in kept]


def _directions(
    responses: Sequence[Response], owner: np.ndarray, embedder: str, backend: Backend, report: Report
) -> list[Feature]:
    """The main axes along which responses to one prompt differ, each kept as the pairs at its ends."""
    texts = [response.text for response in responses]
    gaps = within_prompts(backend.embed(embedder, texts, report).values, owner)
    members = [np.flatnonzero(owner == question) for question in np.unique(owner)]
    features = []
    for axis in np.linalg.svd(gaps, full_matrices=False)[2][:DIRECTIONS]:
        along = gaps @ axis * np.sign(axis[np.abs(axis).argmax()])
        ends = [(rows[along[rows].argmin()], rows[along[rows].argmax()]) for rows in members]
        ends = sorted(ends, key=lambda pair: along[pair[0]] - along[pair[1]])[:24]
        low, high = (tuple(texts[pair[end]] for pair in ends) for end in (0, 1))
        low_words, high_words = _telling_words(low, high), _telling_words(high, low)
        if low_words and high_words:  # A direction that no words mark could not be read by anybody.
            features.append(
                Feature(
                    f"“{high_words[0]}” over “{low_words[0]}”",
                    "Which end of this direction, found in the study's own responses, is it nearer?",
                    f"worded with terms like {', '.join(low_words)}",
                    f"worded with terms like {', '.join(high_words)}",
                    source="embedding direction",
                    model=embedder,
                    low_examples=low,
                    high_examples=high,
                )
            )
    return features


def _telling_words(texts: Sequence[str], others: Sequence[str]) -> list[str]:
    here, there = (Counter(w for text in end for w in set(measured.words(text))) for end in (texts, others))
    ratio = (here.total() + 1) / (there.total() + 1)  # Or the longer end would own every common word.
    odds = {w: (n + 1) / (there[w] * ratio + 1) for w, n in here.items() if n > 3 and len(w) > 3 and w.isalpha()}
    return sorted((word for word in odds if odds[word] > 3), key=lambda word: (-odds[word], word))[:3]
