"""Score a feature by its words: the log-odds that a response entails "This text ..."."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fast_core.data import Rated, Report, Response
from fast_core.features import Feature, negation, predicate

if TYPE_CHECKING:
    from fast_core.models.loaded import Models

MODEL = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"
CHARACTERS_READ = 2_000  # More than the model's tokens hold, so the rest need not be tokenised.


def rate(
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
