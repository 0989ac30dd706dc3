"""Step 2: rate responses on features, each feature by the scorer it names.

The models sit behind `Backend`, so this module runs with or without torch in its process.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fast_core.assets import ASSETS
from fast_core.data import Rated, Report, Response, prompt_text, silent
from fast_core.features import Feature, Scorer, negation, predicate, unpacked
from fast_core.models.engine import CHARACTERS_PER_TOKEN, Engine, shorten_roughly
from fast_core.scoring import measured
from fast_core.scoring.scale import Scale

if TYPE_CHECKING:
    from fast_core.models.loaded import Models

# What a judge reads of each.
JUDGED_PROMPT_TOKENS = 512
JUDGED_RESPONSE_TOKENS = 1024

ENTAILMENT_MODEL = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"
CHARACTERS_READ = 2_000  # More than the model's tokens hold, so the rest need not be tokenised.

LEAST_JUDGE_DEVIATION = 0.25


@cache
def template(name: str) -> str:
    """One of the prompts in `assets/prompts`."""
    return ASSETS.joinpath(f"prompts/{name}.txt").read_text("utf-8").strip()


def rating_start(prompt: str, response: str) -> str:
    """How a request for a rating starts. It is the same for every feature."""
    return template("judge").partition("{question}")[0].format(prompt=prompt, response=response)


def rating_question(feature: Feature) -> str:
    """How a request for a rating ends."""
    scale = template("judge").partition("{question}")[2]
    return feature.question + scale.format(low=feature.low, high=feature.high)


def expected_rating(probabilities: np.ndarray) -> np.ndarray:
    """φ = Σ s·p(s) / Σ p(s) over the digits 1 to 5, or NaN, missing, where none has any mass."""
    total = probabilities.sum(axis=1, dtype=float)
    weighted = probabilities @ np.arange(1.0, 6.0)
    return np.divide(weighted, total, out=np.full(len(total), np.nan), where=total > 0)


def shortened(response: Response, shorten: Callable[[str, int], str]) -> tuple[str, str]:
    """The prompt and the text as a judge reads them: if too long, the start and the end."""
    prompt = shorten(prompt_text(response.prompt), JUDGED_PROMPT_TOKENS)
    return prompt, shorten(response.text, JUDGED_RESPONSE_TOKENS)


def tokens_to_rate(features: Sequence[Feature], responses: Sequence[Response]) -> int:
    """Roughly how many tokens a server is sent, and a hosted one may charge for."""
    question_characters = sum(
        len(rating_start("", "") + rating_question(feature)) for feature in features
    )
    texts = [shortened(response, shorten_roughly) for response in responses]
    text_characters = sum(len(prompt) + len(text) for prompt, text in texts)
    characters = question_characters * len(responses) + text_characters * len(features)
    return characters // CHARACTERS_PER_TOKEN


def by_entailment(
    models: "Models",
    features: Sequence[Feature],
    responses: Sequence[Response],
    report: Report,
) -> Rated:
    """Half the gap between the two ends' log-odds, or the high end's if the low negates it."""
    opposed = [i for i, feature in enumerate(features) if feature.low != negation(feature.high)]
    ends = [feature.high for feature in features] + [features[i].low for i in opposed]
    rated = models.classifier(features[0].model, report).log_odds(
        [response.text[:CHARACTERS_READ] for response in responses],
        [f"This text {predicate(end)}." for end in ends],
        report,
    )
    values, low_values = np.hsplit(rated.values, [len(features)])
    values[:, opposed] = (values[:, opposed] - low_values) / 2
    return Rated(values, rated.cut)


def judge_with(
    engine: Engine, features: Sequence[Feature], responses: Sequence[Response], report: Report
) -> Rated:
    """Rate each response on each feature."""
    texts = []
    cut = np.zeros(len(responses), dtype=bool)
    for row, response in enumerate(responses):
        prompt, text = shortened(response, engine.shorten)
        cut[row] = prompt != prompt_text(response.prompt) or text != response.text
        texts.append(rating_start(prompt, text))
    questions = [rating_question(feature) for feature in features]
    ratings = expected_rating(engine.rate(texts, questions, report).reshape(-1, 5))
    return Rated(ratings.reshape(len(responses), -1).astype(np.float32), cut)


def by_judge(
    models: "Models", features: Sequence[Feature], responses: Sequence[Response], report: Report
) -> Rated:
    return judge_with(models.engine(features[0].model, report), features, responses, report)


@dataclass(frozen=True)
class ModelScorer:
    """A scorer that reads each response anew for each feature. It runs in the worker."""

    rate: Callable[["Models", Sequence[Feature], Sequence[Response], Report], Rated]
    model: str  # Empty if it needs none. The judge is given whichever language model is in use.
    true_above: float  # The score from which a statement counts as true of a response.


# To add a scorer, add it here, and name it in `Scorer` and `SCORER_VERSIONS` in `features`.
MODEL_SCORERS: dict[Scorer, ModelScorer] = {
    "entailment": ModelScorer(by_entailment, ENTAILMENT_MODEL, true_above=0.0),  # Even odds.
    "judge": ModelScorer(by_judge, "", true_above=3.0),  # The middle rating.
}


class Backend(Protocol):
    """What scoring and discovery ask of models: `LocalBackend`, or a client of one elsewhere."""

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        """A vector for each text."""

    def judge(
        self, features: Sequence[Feature], responses: Sequence[Response], report: Report
    ) -> Rated:
        """Each response's rating on each feature. The features share one scorer and model."""

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        """The probability that the reply to each request is each of the digits 1 to `count`."""

    def complete(self, model: str, request: str, max_tokens: int, report: Report) -> str:
        """The greedy reply to a request."""


def score(
    features: Sequence[Feature],
    responses: Sequence[Response],
    backend: Backend,
    report: Report = silent,
) -> Rated:
    """Score responses, with a row per response and a column per feature."""
    columns_by_scorer = defaultdict(list)
    for column, feature in enumerate(features):
        columns_by_scorer[feature.scorer, feature.model].append(column)

    values = np.zeros((len(responses), len(features)), dtype=np.float32)
    cut = np.zeros(len(responses), dtype=bool)
    for (scorer, _), columns in columns_by_scorer.items():
        group = [features[column] for column in columns]
        if scorer == "measured":
            rated = Rated(measured.measure(group, responses), cut=np.zeros_like(cut))
        elif group[0].judged:
            rated = backend.judge(group, responses, report)
        else:
            rated = _project(group, responses, backend, report)
        values[:, columns] = rated.values
        cut |= rated.cut
    return Rated(values, cut)


def _project(
    features: Sequence[Feature], responses: Sequence[Response], backend: Backend, report: Report
) -> Rated:
    """The embedding scorer: a response's place along a direction.

    A feature that stores none has the one from the mean of its low examples to that of its high.
    """
    model = features[0].model
    embedded = backend.embed(model, [response.text for response in responses], report)
    examples: list[str] = []
    for feature in features:
        if not (feature.measure or feature.direction):
            low_examples, high_examples = feature.ends
            examples += [*low_examples, *high_examples]
    examples = list(dict.fromkeys(examples))
    vector_of = dict(zip(examples, backend.embed(model, examples, report).values, strict=True))

    columns = []
    cut = embedded.cut
    for feature in features:
        if feature.measure == "relevance":
            prompt_texts = [prompt_text(response.prompt) for response in responses]
            prompts = backend.embed(model, prompt_texts, report)
            columns.append((unit(prompts.values) * unit(embedded.values)).sum(axis=1))
            cut = cut | prompts.cut
        elif feature.direction:
            weights = unpacked(feature.direction)
            columns.append(embedded.values @ weights[:-1] + weights[-1])
        else:
            low_examples, high_examples = feature.ends
            low = np.mean([vector_of[text] for text in low_examples], axis=0)
            high = np.mean([vector_of[text] for text in high_examples], axis=0)
            columns.append(embedded.values @ unit(high - low))
    return Rated(np.stack(columns, axis=1), cut)


def scale(features: Sequence[Feature], scores: np.ndarray) -> Scale:
    """Fit the standardisation of these scores, with a floor under a judge's deviation.

    A judge that gives every text the same rating still wobbles in the fourth decimal, which is no
    signal.
    """
    judged = [feature.scorer == "judge" for feature in features]
    return Scale.of(scores, np.where(judged, LEAST_JUDGE_DEVIATION, 0.0))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector to length one."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
