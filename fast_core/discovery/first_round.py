"""Step 1: find the features on which a questionnaire's responses differ.

Sources propose features and one filter decides. The first round sees nobody's choices.
Throughout, `owner` holds the number of the question that each response answers.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from fast_core.data import Question, Report, Response, silent
from fast_core.discovery import names, patterns, proposals
from fast_core.errors import StudioError
from fast_core.features import OTHER_PATTERNS, Feature, catalogue, relevance, with_unique_names
from fast_core.scoring import measured
from fast_core.scoring.scale import (
    NEAR_DUPLICATE,
    correlations,
    filled,
    rows_by_question,
    within_prompts,
)
from fast_core.scoring.scorers import Backend, scale, score

Route = Literal["catalogue", "model"]

FEATURE_COUNT = 32
# Samples of these sizes settle which features vary.
MAX_RESPONSES = 1_200
MAX_JUDGED = 200

MIN_GAP = 0.25  # A response this far from its question's mean z is told apart from the rest.
MIN_SPLIT = 0.08  # A feature must tell responses apart on this share of questions.

MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class Method:
    """How to discover. `judge` rates the described features; without one the embedder does."""

    embedder: str
    route: Route = "catalogue"
    model: str = ""  # Proposes the features, on the model route.
    judge: str = ""
    count: int = FEATURE_COUNT
    seed: int = 0

    @classmethod
    def of(cls, current: Sequence[Feature], embedder: str) -> "Method":
        """A method that rates new features by the judge of the current ones, if they have one."""
        for feature in current:
            if feature.scorer == "judge":
                return cls(embedder, judge=feature.model)
        return cls(embedder)

    def assign(self, feature: Feature) -> Feature:
        """Give a described feature its scorer."""
        if feature.measure or not feature.named:
            return feature
        if self.judge:
            return replace(feature, scorer="judge", model=self.judge)
        return replace(feature, scorer="embedding", model=self.embedder)


@dataclass(frozen=True)
class Discovery:
    features: tuple[Feature, ...]
    notes: tuple[str, ...]  # What a researcher should know before trusting them.


def discover(
    questions: Sequence[Question], method: Method, backend: Backend, report: Report = silent
) -> Discovery:
    """Propose features, score a sample of the responses, and keep the true ones that differ."""
    questions = sample(questions, method.seed)
    to_score = questions
    if method.route == "model" and method.judge:
        to_score = _first_questions(questions, MAX_JUDGED)
    responses, owner = flatten(to_score)

    candidates = stock(method.embedder, responses)
    if method.route == "model":
        proposed = proposals.from_questions(
            questions,
            model=method.model,
            count=method.count,
            seed=method.seed,
            backend=backend,
            report=report,
        )
        candidates += map(method.assign, proposed)
    scores = filled(score(candidates, responses, backend, report).values)

    notes = language_warnings(responses, candidates, method.embedder)
    passed = names.borne_out(candidates, scores, responses, owner)
    if method.route == "model":
        passed &= [feature.source != "catalogue" for feature in candidates]  # They only check.
        asked = names.borne_out_by_asking(
            proposed, scores[:, -len(proposed) :], responses, owner, method.model, backend, report
        )
        if asked.any():
            passed[-len(proposed) :] = asked
        notes += proposals.reading_notes(questions, method.model, method.seed, backend, report)
        notes.append(_asking_note(method.model, asked))
    candidates = list(compress(candidates, passed))
    scores = scores[:, passed]
    kept = select(candidates, scores, owner, method.count)

    nameless = []
    if method.route == "catalogue":
        named_scores = scores[:, [candidates.index(feature) for feature in kept]]
        nameless = patterns.beyond(named_scores, responses, owner, method.embedder, backend, report)
    if not kept and not nameless:
        raise StudioError(
            "The responses to each prompt are all alike, so there is no feature to find."
        )
    features = [*map(method.assign, kept), *nameless][: method.count]
    return Discovery(with_unique_names(features), tuple(notes))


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
    most = MAX_JUDGED if any(feature.scorer == "judge" for feature in both) else MAX_RESPONSES
    responses, owner = flatten(_first_questions(sample(questions, seed), most))
    scores = filled(score(both, responses, backend, report).values)
    likeness = np.abs(correlations(within_prompts(scores, owner)))[len(kept) :, : len(kept)]
    features = list(kept)
    for feature in compress(new, likeness.max(axis=1) < NEAR_DUPLICATE):
        number = 1 + sum(not one.named for one in features)
        name = feature.name if feature.named else f"{OTHER_PATTERNS} {number}"
        features.append(replace(feature, name=name))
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


def _asking_note(model: str, borne_out: np.ndarray) -> str:
    if borne_out.any():
        return (
            f"Shown their top and bottom responses side by side, {model} bore out "
            f"{borne_out.sum()} of its {len(borne_out)} proposals. Only those were considered."
        )
    return (
        f"Shown two responses side by side, {model} could not tell them apart on any of its "
        "proposals, so their names are unchecked."
    )


def stock(embedder: str, responses: Sequence[Response] = ()) -> list[Feature]:
    """The built-in and catalogue features for these responses' language, in the filter's order."""
    length, *other_counts = measured.for_language_of(responses)
    return [length, relevance(embedder), *other_counts, *catalogue(embedder)]


def sample(questions: Sequence[Question], seed: int) -> list[Question]:
    """The questions that discovery reads, in a random order."""
    shuffled = usable(questions)
    random.Random(seed).shuffle(shuffled)
    return _first_questions(shuffled, MAX_RESPONSES)


def usable(questions: Sequence[Question]) -> list[Question]:
    """The questions that have two different responses. It is an error if none has."""
    comparable = [question for question in questions if len(set(question.responses)) > 1]
    if not comparable:
        raise StudioError(
            "The study has no question with two different responses. Import some first."
        )
    return comparable


def _first_questions(questions: list[Question], most_responses: int) -> list[Question]:
    """As many questions as hold no more than so many responses, and at least one."""
    running_total = np.cumsum([len(question.responses) for question in questions])
    count = int((running_total <= most_responses).sum())
    return questions[: max(count, 1)]


def flatten(questions: Sequence[Question]) -> tuple[list[Response], np.ndarray]:
    """Every response to these questions, and its owner."""
    responses = []
    owner = []
    for number, question in enumerate(questions):
        for text in question.responses:
            responses.append(Response(question.prompt, text))
            owner.append(number)
    return responses, np.array(owner)


def select(
    candidates: Sequence[Feature], scores: np.ndarray, owner: np.ndarray, count: int
) -> list[Feature]:
    """The filter: keep features that separate responses to one prompt, and drop near duplicates.

    Counted features go first because they are exact, but take at most three places in five, and
    fewer when a model's proposals need the places.
    """
    z = scale(candidates, scores)(scores)
    gaps = within_prompts(z, owner)
    varied = _varied_columns(candidates, gaps, owner)

    # Any direction varies a little, so a described feature is ranked by how far responses move
    # along it, and by the share of its variance that is not down to the prompt.
    reach = within_prompts(scores, owner).std(axis=0) * np.sqrt(gaps.var(axis=0))
    counted = [i for i in varied if candidates[i].measure]
    described = [i for i in varied if not candidates[i].measure]
    described.sort(key=lambda i: -reach[i])

    proposed_count = sum(candidates[i].source == "language model" for i in described)
    most_counted = min(count * 3 // 5, max(count - proposed_count, count // 4))
    similarity = np.abs(correlations(gaps))
    kept: list[int] = []

    def fill(columns: list[int], up_to: int) -> None:
        for column in columns:
            is_new = all(candidates[column].name != candidates[i].name for i in kept)
            if len(kept) < up_to and is_new and (similarity[column, kept] < NEAR_DUPLICATE).all():
                kept.append(column)

    fill(counted, up_to=most_counted)
    fill(described, up_to=count)
    return [candidates[column] for column in kept]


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
