"""Step 2: rate responses on features, each feature by the scorer it names.

The models sit behind `Backend`, so this module runs with or without torch in its process.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fast_core.data import Rated, Report, Response, prompt_text, silent
from fast_core.features import Feature, unpacked
from fast_core.scoring import measured
from fast_core.scoring.scale import Scale

LEAST_JUDGE_DEVIATION = 0.25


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
