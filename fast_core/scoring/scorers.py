"""Step 2: rate responses on features, each feature by the scorer it names.

The models sit behind `Backend`, so this module runs with or without torch in its process.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from fast_core.data import Rated, Report, Response, ask, prompt_text, silent
from fast_core.features import Feature, catalogue
from fast_core.scoring import measured
from fast_core.scoring.scale import Scale

LEAST_JUDGE_DEVIATION = 0.25
TRUSTED_JUDGE = 0.75  # The share of known pairs that a judge must put in the right order.


class Backend(Protocol):
    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated: ...

    def judge(self, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated: ...

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        """The chance that the reply to each request is each of the digits 1 to `count`."""

    def context(self, model: str, report: Report) -> int: ...

    def complete(self, model: str, request: str, opening: str, max_tokens: int, report: Report) -> str: ...


def score(
    features: Sequence[Feature], responses: Sequence[Response], backend: Backend, report: Report = silent
) -> Rated:
    """Scores with a row per response and a column per feature."""
    values = np.zeros((len(responses), len(features)), dtype=np.float32)
    cut = np.zeros(len(responses), dtype=bool)
    for scorer, model in dict.fromkeys((feature.scorer, feature.model) for feature in features):
        columns = [i for i, f in enumerate(features) if (f.scorer, f.model) == (scorer, model)]
        group = [features[i] for i in columns]
        if scorer == "measured":
            values[:, columns] = measured.measure(group, responses)
        else:
            rated = (
                backend.judge(group, responses, report)
                if scorer == "judge"
                else _project(group, responses, backend, report)
            )
            values[:, columns] = rated.values
            cut |= rated.cut
    return Rated(values, cut)


def _project(features: Sequence[Feature], responses: Sequence[Response], backend: Backend, report: Report) -> Rated:
    """The embedding scorer: how far a response lies along mean(high examples) - mean(low examples)."""
    model = features[0].model
    embedded = backend.embed(model, [response.text for response in responses], report)
    examples = list({text: None for f in features if not f.measure for end in f.ends for text in end})
    vector = dict(zip(examples, backend.embed(model, examples, report).values, strict=True))
    columns, cut = [], embedded.cut
    for feature in features:
        if feature.measure == "relevance":
            prompts = backend.embed(model, [prompt_text(response.prompt) for response in responses], report)
            columns.append((unit(prompts.values) * unit(embedded.values)).sum(axis=1))
            cut = cut | prompts.cut
        else:
            low, high = (np.mean([vector[text] for text in end], axis=0) for end in feature.ends)
            columns.append(embedded.values @ unit(high - low))
    return Rated(np.stack(columns, axis=1), cut)


def scale(features: Sequence[Feature], scores: np.ndarray) -> Scale:
    """A judge that gives every text the same rating still wobbles in the fourth decimal. That is no signal."""
    return Scale.of(scores, np.array([LEAST_JUDGE_DEVIATION * (feature.scorer == "judge") for feature in features]))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def ordered_rightly(feature: Feature, pairs: Sequence[tuple[str, str]], backend: Backend, report: Report) -> float:
    """The share of known (low, high) pairs that the feature's scorer puts in that order; ties count half."""
    responses = [Response(ask("Write a sentence."), text) for pair in pairs for text in pair]
    low, high = score([feature], responses, backend, report).values.reshape(-1, 2).T
    return float(np.mean((np.sign(high - low) + 1) / 2))


def check_judge(model: str, backend: Backend, report: Report = silent) -> float:
    """How the judge does on 20 catalogue pairs of four plain qualities. Chance is 0.5."""
    plain = [f for f in catalogue("") if f.name in ("Formality", "Humour", "Technical depth", "Violence")]
    results = [
        ordered_rightly(
            replace(feature, scorer="judge", model=model), list(zip(*feature.ends, strict=True)), backend, report
        )
        for feature in plain
    ]
    return float(np.mean(results))
