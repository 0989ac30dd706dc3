"""The paper's scorer: a frozen language model rates a response on each feature from 1 to 5."""

from collections.abc import Sequence

import numpy as np

from fast_core.data import Rated, Report, Response, prompt_text
from fast_core.features import Feature
from fast_core.models.engine import Engine
from fast_core.models.loaded import Models
from fast_core.scoring import rating


def rate(
    engine: Engine, features: Sequence[Feature], responses: Sequence[Response], report: Report
) -> Rated:
    """Rate each response on each feature."""
    texts = []
    cut = np.zeros(len(responses), dtype=bool)
    for row, response in enumerate(responses):
        prompt, text = rating.shortened(response, engine.shorten)
        cut[row] = prompt != prompt_text(response.prompt) or text != response.text
        texts.append(rating.to_read(prompt, text))
    questions = [rating.question(feature) for feature in features]
    ratings = rating.expected_rating(engine.rate(texts, questions, report).reshape(-1, 5))
    return Rated(ratings.reshape(len(responses), -1).astype(np.float32), cut)


def by_judge(
    models: "Models", features: Sequence[Feature], responses: Sequence[Response], report: Report
) -> Rated:
    return rate(models.engine(features[0].model, report), features, responses, report)
