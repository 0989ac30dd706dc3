"""Distil a judge into linear heads on sentence embeddings, for the features on which that works."""

from dataclasses import dataclass

import numpy as np

from fast_core.discovery.first_round import within_prompts
from fast_core.evaluation.accuracy import folds

AGREEMENT = 0.8  # The correlation with the judge that a head needs, among held-out responses to the same prompt.
FEWEST_PROMPTS, FOLDS = 20, 5


@dataclass(frozen=True)
class Heads:
    columns: np.ndarray  # The features that they stand in for.
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return np.clip(embeddings @ self.weights + self.bias, 1, 5)


def _ridge(embeddings: np.ndarray, ratings: np.ndarray, columns: np.ndarray) -> Heads:
    centre, mean = embeddings.mean(axis=0), ratings.mean(axis=0)
    gram = (embeddings - centre).T @ (embeddings - centre)
    ridge = (np.trace(gram) / len(embeddings) + 1e-9) * np.eye(len(gram))  # One typical response's worth.
    weights = np.linalg.solve(gram + ridge, (embeddings - centre).T @ (ratings - mean))
    return Heads(columns, weights, mean - centre @ weights)


def distil(embeddings: np.ndarray, scores: np.ndarray, judged: np.ndarray, owner: np.ndarray) -> Heads:
    """Heads for those of the `judged` columns where they agree with the judge. `owner` is each response's prompt."""
    embeddings, ratings, trusted = embeddings.astype(float), scores[:, judged], np.zeros(len(judged), bool)
    if len(np.unique(owner)) >= FEWEST_PROMPTS:
        fold, guessed = folds(owner, FOLDS, seed=0), np.zeros(ratings.shape)
        for held in (fold == number for number in range(FOLDS)):
            guessed[held] = _ridge(embeddings[~held], ratings[~held], judged)(embeddings[held])
        ours, theirs = within_prompts(guessed, owner), within_prompts(ratings, owner)
        sizes = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
        trusted = (ours * theirs).sum(axis=0) > AGREEMENT * sizes + 1e-9
    return _ridge(embeddings, ratings[:, trusted], judged[trusted])
