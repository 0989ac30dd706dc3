"""From scores to z: each feature standardised over the study's responses."""

from dataclasses import dataclass

import numpy as np

Z_LIMIT = 3.0  # One freak score must not decide a fit, nor be worth chasing in tuning.


@dataclass(frozen=True)
class Scale:
    """Standardises scores as they were over the study's responses."""

    centre: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, least: np.ndarray | float = 0.0) -> "Scale":
        scores = scores.astype(float)
        deviation = np.maximum(scores.std(axis=0), least)
        return cls(scores.mean(axis=0), np.where(deviation > 1e-9, deviation, 1.0))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.clip((scores - self.centre) / self.deviation, -Z_LIMIT, Z_LIMIT)

    def in_order(self, scores: np.ndarray) -> np.ndarray:
        """The same, but still rising slowly past the limit: a model's answers may all lie beyond it."""
        clipped = self(scores)
        return clipped + np.arcsinh((scores - self.centre) / self.deviation - clipped) / 2
