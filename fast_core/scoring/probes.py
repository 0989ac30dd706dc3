"""A probe gives a feature's scores from the embedding, which costs nothing more for each feature.

It is a ridge regression on scores that are known, and is tested on responses that it has not seen.
"""

from dataclasses import dataclass

import numpy as np

from fast_core.features import packed
from fast_core.scoring.scale import correlations, within_prompts

AGREES = 0.7  # The held-out correlation at which a probe may stand in for the scores.
HELD_OUT_SHARE = 0.25
PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True)
class Probe:
    direction: str
    agreement: float  # With the held-out scores, among responses to the same prompt.

    @property
    def agrees(self) -> bool:
        return self.agreement >= AGREES


def fit(embeddings: np.ndarray, scores: np.ndarray, owner: np.ndarray) -> Probe:
    """Fit a probe to one feature's scores. The last rows test it, so give them in random order."""
    from sklearn.linear_model import RidgeCV  # It takes a second to import.

    split = len(scores) - int(HELD_OUT_SHARE * len(scores))
    if split < len(scores):
        trial = RidgeCV(PENALTIES).fit(embeddings[:split], scores[:split])
        both = np.column_stack([trial.predict(embeddings[split:]), scores[split:]])
        agreement = float(correlations(within_prompts(both, owner[split:]))[0, 1])
    else:
        agreement = 0.0
    whole = RidgeCV(PENALTIES).fit(embeddings, scores)
    return Probe(packed(whole.coef_, whole.intercept_), agreement)
