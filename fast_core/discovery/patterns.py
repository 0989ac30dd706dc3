"""The main ways in which responses to one prompt differ that no named feature carries.

They help to predict a choice and explain nothing, so they get no name and are never asked for.
"""

import numpy as np

from fast_core.features import OTHER_PATTERNS, Feature, packed
from fast_core.scoring.scale import NEAR_DUPLICATE, correlations, within_prompts

MOST_PATTERNS = 48
RESPONSES_A_PATTERN = 6  # With fewer, a direction is one response's quirk.


def beyond(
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
