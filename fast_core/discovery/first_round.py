"""Step 1: find the features on which a questionnaire's responses differ.

Counts describe style, a model's statements describe content, and nameless patterns hold the rest.
The first round sees nobody's choices. `owner` holds the question that each response answers.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from fast_core.data import Question, Report, Response, silent, within
from fast_core.discovery import proposals, validation
from fast_core.errors import StudioError
from fast_core.features import (
    OTHER_PATTERNS,
    Feature,
    Scorer,
    catalogue,
    packed,
    relevance,
    with_unique_names,
)
from fast_core.scoring import measured, probes
from fast_core.scoring.scale import (
    NEAR_DUPLICATE,
    correlations,
    covariance_within_prompts,
    filled,
    rows_by_question,
    within_prompts,
)
from fast_core.scoring.scorers import MODEL_SCORERS, Backend, scale, score

FEWEST_A_QUESTION = 8  # A question with more responses may be read in part.

MOST_PATTERNS = 48
RESPONSES_A_PATTERN = 6  # With fewer, a direction is one response's quirk.

Route = Literal["catalogue", "model"]

MOST_COUNTED = 19
MOST_DESCRIBED = 18
# Samples of these sizes settle which features vary.
MAX_RESPONSES = 1_200
MAX_JUDGED = 80
FEWEST_TO_PROPOSE = 24  # Different responses.
# In a study with more responses than the first of these, probes are fitted to the second.
MOST_WITHOUT_PROBES = 800
PROBE_SAMPLE = 600

MIN_GAP = 0.25  # A response this far from its question's mean z is told apart from the rest.
MIN_SPLIT = 0.08  # A feature must tell responses apart on this share of questions.
RAREST = 0.04  # A statement must be true of this share of responses, and false of as many.
LEAST_WITHIN = 2 / 3  # Of its variance lies within prompts, or it describes the prompts instead.

MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def usable(questions: Sequence[Question]) -> list[Question]:
    """The questions that have two different responses. It is an error if none has."""
    comparable = [question for question in questions if len(set(question.responses)) > 1]
    if not comparable:
        raise StudioError(
            "The study has no question with two different responses. Import some first."
        )
    return comparable


def sample(
    questions: Sequence[Question], most: int, seed: int
) -> tuple[list[Response], np.ndarray]:
    """Up to `most` responses in random order, a question's together, and their owners.

    A smaller sample lies within a larger one, so its scores are not wasted.
    """
    shuffled = usable(questions)
    random.Random(seed).shuffle(shuffled)
    fits = sum(len(question.responses) for question in shuffled) <= most
    most_each = most if fits else max(most // len(shuffled), FEWEST_A_QUESTION)
    chosen: list[Question] = []
    room = most
    for question in shuffled:
        texts = random.Random(seed).sample(question.responses, len(question.responses))
        texts = texts[:most_each]
        room -= len(texts)
        if room < 0:
            break
        chosen.append(Question(question.prompt, tuple(texts)))
    return flatten(chosen)


def flatten(questions: Sequence[Question]) -> tuple[list[Response], np.ndarray]:
    """Every response to these questions, and its owner."""
    responses = []
    owner = []
    for number, question in enumerate(questions):
        for text in question.responses:
            responses.append(Response(question.prompt, text))
            owner.append(number)
    return responses, np.array(owner)


def patterns_beyond(
    named_scores: np.ndarray, embeddings: np.ndarray, owner: np.ndarray, embedder: str
) -> list[Feature]:
    """The principal axes of the embeddings within prompts, but for near copies of a named score."""
    gaps = within_prompts(embeddings, owner)
    _, spreads, axes = np.linalg.svd(gaps, full_matrices=False)
    count = min(MOST_PATTERNS, max(len(gaps) // RESPONSES_A_PATTERN, 1))
    axes = axes[spreads > 1e-6][:count]
    both = np.hstack([gaps @ axes.T, within_prompts(named_scores, owner)])
    likeness = np.abs(correlations(both))[: len(axes), len(axes) :].max(axis=1, initial=0)
    return [
        Feature(
            name=f"{OTHER_PATTERNS} {number}",
            question="Which end of this pattern in the study's own responses is it nearer?",
            low="like this pattern's lowest responses",
            high="like this pattern's highest responses",
            source="embedding direction",
            model=embedder,
            direction=packed(axis * np.sign(axis[np.abs(axis).argmax()])),  # SVD's sign varies.
        )
        for number, axis in enumerate(axes[likeness < NEAR_DUPLICATE], 1)
    ]


@dataclass(frozen=True)
class Method:
    """How to discover, and how to score the features that are described in words."""

    embedder: str
    route: Route = "model"
    model: str = ""  # Proposes the features, on the model route.
    scorer: Scorer = "entailment"
    judge: str = ""  # The model, if the scorer is a judge.
    seed: int = 0
    proposed: tuple[Feature, ...] | None = None  # By the same model, ahead of time.

    def assign(self, feature: Feature) -> Feature:
        """Give a described feature its scorer. Without a judge, any examples of it decide."""
        if feature.has_fixed_scores or not feature.named:
            return (
                feature if feature.scorer == "measured" else replace(feature, model=self.embedder)
            )
        feature = replace(feature, direction="", fitted_to="")
        if self.scorer == "judge":
            return replace(feature, scorer="judge", model=self.judge)
        if self.scorer in MODEL_SCORERS and not feature.high_examples:
            return replace(feature, scorer=self.scorer, model=MODEL_SCORERS[self.scorer].model)
        return replace(feature, scorer="embedding", model=self.embedder)


@dataclass(frozen=True)
class Discovery:
    features: tuple[Feature, ...]
    notes: tuple[str, ...]  # What a researcher should know before trusting them.


def counts(questions: Sequence[Question], seed: int) -> list[Feature]:
    """The counts on which the responses differ. They need no model."""
    responses, owner = sample(questions, MAX_RESPONSES, seed)
    candidates = measured.for_language_of(responses)
    return select(candidates, measured.measure(candidates, responses), owner)


def discover(
    questions: Sequence[Question], method: Method, backend: Backend, report: Report = silent
) -> Discovery:
    """Propose features, score a sample of the responses, and keep the true ones that differ."""
    responses, owner = sample(questions, MAX_RESPONSES, method.seed)
    texts = [response.text for response in responses]
    embeddings = backend.embed(method.embedder, texts, report).values

    candidates = stock(method.embedder, responses)
    if method.route == "model":  # These two only check the counts of the same names.
        candidates = [f for f in candidates if f.measure or f.name in validation.MIXED_COUNTS]
    scores = score(candidates, responses, backend, report).values
    passed = validation.validated(candidates, scores, responses, owner)
    passed &= [method.route == "catalogue" or bool(feature.measure) for feature in candidates]
    kept = select(list(compress(candidates, passed)), scores[:, passed], owner)
    named_scores = scores[:, [candidates.index(feature) for feature in kept]]
    nameless = patterns_beyond(named_scores, embeddings, owner, method.embedder)
    if not kept and not nameless:
        raise StudioError(
            "The responses to each prompt are all alike, so there is no feature to find."
        )

    notes = language_warnings(responses, kept, method.embedder)
    named = [*map(method.assign, kept)]
    if method.route == "model":
        gaps = within_prompts(embeddings, owner)
        content = _content(questions, responses, gaps, kept, method, backend, report)
        named += content.features
        notes += content.notes
    return Discovery(with_unique_names([*named, *nameless]), tuple(notes))


def _content(
    questions: Sequence[Question],
    responses: Sequence[Response],
    gaps: np.ndarray,
    counted: Sequence[Feature],
    method: Method,
    backend: Backend,
    report: Report,
) -> Discovery:
    """The statements that a model proposes from these responses, if their scores pass."""

    def none_as(reason: str) -> Discovery:
        return Discovery((), (f"No feature of content was found, as {reason}.",))

    texts = [response.text for response in responses]
    if len(set(texts)) < FEWEST_TO_PROPOSE:
        return none_as(f"that takes {FEWEST_TO_PROPOSE} different responses")
    if np.allclose(gaps, 0, atol=1e-5):
        return none_as("the responses to each prompt all mean the same")
    if method.scorer == "entailment" and not measured.is_english(responses):
        return none_as("the entailment model reads only English; a judge can read more")

    proposed: Sequence[Feature] | None = method.proposed
    if proposed is None:
        reading = within(report, "Proposing features", 0, 1, 1)
        proposed = proposals.from_study(texts, gaps, method.model, method.seed, backend, reading)
    if not proposed:
        return none_as(f"{method.model} made no usable proposal")
    kept = tested([*map(method.assign, proposed)], counted, questions, method, backend, report)
    if not kept:
        return none_as(f"none of the {len(proposed)} proposals passed the checks")
    note = f"Of {len(proposed)} proposals, {len(kept)} passed the checks."
    return Discovery(tuple(kept), (note,))


def tested(
    proposed: Sequence[Feature],
    known: Sequence[Feature],
    questions: Sequence[Question],
    method: Method,
    backend: Backend,
    report: Report,
) -> list[Feature]:
    """The proposals that are true of some responses and false of others, and repeat no feature."""
    responses, owner = sample(questions, MAX_JUDGED, method.seed)
    candidates = [*known, *proposed]
    scores = filled(score(candidates, responses, backend, report).values)
    within_prompt = covariance_within_prompts(scores, owner).diagonal()
    passed = np.ones(len(candidates), dtype=bool)
    for column, feature in enumerate(proposed, len(known)):
        if feature.judged:
            share = np.mean(scores[:, column] > MODEL_SCORERS[feature.scorer].true_above)
            is_of_responses = within_prompt[column] >= LEAST_WITHIN * scores[:, column].var()
            passed[column] = RAREST <= share <= 1 - RAREST and is_of_responses
    kept = select(list(compress(candidates, passed)), scores[:, passed], owner, len(known))
    affordable = with_probes(kept, questions, method, backend, report)
    return [feature for feature in affordable if feature]


def with_probes(
    features: Sequence[Feature],
    questions: Sequence[Question],
    method: Method,
    backend: Backend,
    report: Report,
) -> list[Feature | None]:
    """In a large study, replace each judged feature by a probe, or by None if that disagrees."""
    is_large = sum(len(question.responses) for question in questions) > MOST_WITHOUT_PROBES
    if not (is_large and any(feature.judged for feature in features)):
        return list(features)
    responses, owner = sample(questions, PROBE_SAMPLE, method.seed)
    scores = filled(score(features, responses, backend, report).values)
    texts = [response.text for response in responses]
    embeddings = backend.embed(method.embedder, texts, report).values

    def by_probe(feature: Feature, column: np.ndarray) -> Feature | None:
        probe = probes.fit(embeddings, column, owner)
        if not probe.agrees:
            return None
        return replace(
            feature,
            scorer="embedding",
            model=method.embedder,
            direction=probe.direction,
            fitted_to=f"a probe of {feature.rated_by} with held-out r = {probe.agreement:.2f}",
        )

    return [*map(by_probe, features, scores.T)]


def beside(
    kept: Sequence[Feature],
    found: Sequence[Feature],
    questions: Sequence[Question],
    seed: int,
    backend: Backend,
    report: Report,
) -> tuple[Feature, ...]:
    """All of `kept`, and then those of `found` that are no near duplicate of one."""
    taken = {feature.name for feature in kept if feature.named}
    known = {feature.identity for feature in kept}
    new = [one for one in found if one.name not in taken and one.identity not in known]
    both = [*kept, *new]
    most = MAX_JUDGED if any(feature.judged for feature in both) else MAX_RESPONSES
    responses, owner = sample(questions, most, seed)
    scores = filled(score(both, responses, backend, report).values)
    likeness = np.abs(correlations(within_prompts(scores, owner)))[len(kept) :, : len(kept)]
    features = list(kept)
    for feature in compress(new, likeness.max(axis=1) < NEAR_DUPLICATE):
        number = 1 + sum(not one.named for one in features)
        if feature.named:
            features.append(feature)
        elif number <= 2 * MOST_PATTERNS:  # Each slows every fit.
            features.append(replace(feature, name=f"{OTHER_PATTERNS} {number}"))
    return with_unique_names(features)


def language_warnings(
    responses: Sequence[Response], features: Sequence[Feature], embedder: str
) -> list[str]:
    """What a reader of these features must be told, if the responses are not in English."""
    if measured.is_english(responses):
        return []
    applying = {feature.measure for feature in stock(embedder, responses)}
    if all(feature.measure in applying for feature in features):
        warning = "Many responses are not in English, so the counts of English words are left out."
    else:
        warning = "Many responses are not in English, but some features count English words."
    if "multilingual" not in embedder.lower():
        warning += (
            f" Unless {embedder} reads their language, discover again with "
            f"--embedder {MULTILINGUAL_EMBEDDER}."
        )
    return [warning]


def stock(embedder: str, responses: Sequence[Response] = ()) -> list[Feature]:
    """The built-in and catalogue features for these responses' language, in the filter's order."""
    length, *other_counts = measured.for_language_of(responses)
    return [length, relevance(embedder), *other_counts, *catalogue(embedder)]


def select(
    candidates: Sequence[Feature], scores: np.ndarray, owner: np.ndarray, known: int = 0
) -> list[Feature]:
    """The filter: keep features that separate responses to one prompt, and drop near duplicates.

    Counted features go first because they are exact. The first `known` candidates are in the study
    already, so they only rule others out.
    """
    z = scale(candidates, scores)(scores)
    gaps = within_prompts(z, owner)
    varied = [column for column in _varied_columns(candidates, gaps, owner) if column >= known]

    # Any score varies a little, so a described feature is ranked by how far responses move along
    # it, and by the share of its variance that is not down to the prompt.
    reach = within_prompts(scores, owner).std(axis=0) * np.sqrt(gaps.var(axis=0))
    counted = [i for i in varied if candidates[i].measure]
    described = [i for i in varied if not candidates[i].measure]
    described.sort(key=lambda i: -reach[i])

    similarity = np.abs(correlations(gaps))
    kept = list(range(known))
    for columns, most in ((counted, MOST_COUNTED), (described, MOST_DESCRIBED)):
        up_to = len(kept) + most
        for column in columns:
            is_new = all(candidates[column].name != candidates[i].name for i in kept)
            if len(kept) < up_to and is_new and (similarity[column, kept] < NEAR_DUPLICATE).all():
                kept.append(column)
    return [candidates[column] for column in kept[known:]]


def _varied_columns(
    candidates: Sequence[Feature], gaps: np.ndarray, owner: np.ndarray
) -> list[int]:
    """The candidates that tell responses apart on enough questions, given z within prompts."""
    widest_gaps = [np.abs(gaps[rows]).max(axis=0) for rows in rows_by_question(owner)]
    split_share = np.mean(np.array(widest_gaps) > MIN_GAP, axis=0)
    variance = gaps.var(axis=0)
    columns = []
    for column, feature in enumerate(candidates):
        # An empty response is rare, but decides the choice wherever there is one.
        often_enough = split_share[column] >= MIN_SPLIT or feature.measure == "empty"
        if often_enough and variance[column] > 1e-9:
            columns.append(column)
    return columns
