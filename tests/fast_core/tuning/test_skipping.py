from types import SimpleNamespace

import numpy as np

from fast_core.data import Rated, Response, ask, silent
from fast_core.features import Feature
from fast_core.scoring.scale import Scale
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward


def test_skipping_finds_the_full_rewards_winners_from_far_fewer_ratings():
    # A feature's name is its column of the ratings, and a response's text its row.
    ratings = 3 + np.random.default_rng(0).normal(size=(1200, 20)) / 2
    owner = np.arange(1200) // 6
    features = tuple(Feature(str(i), f"{i}?", "low", "high", scorer="judge") for i in range(20))
    weights = np.array([1, -1, 0.8, 0] + [0.15, -0.1] * 8)
    full = RewardModel(features, Scale.of(ratings[:600]), weights, embedder="")
    skipping = SkippingReward.of(full, ratings[:600], owner[:600])
    asked_columns = []

    def judge(features, responses, report):
        rows = [int(response.text) for response in responses]
        columns = [int(feature.name) for feature in features]
        asked_columns.extend(columns * len(rows))
        return Rated(ratings[np.ix_(rows, columns)], np.zeros(len(rows), bool))

    backend = SimpleNamespace(judge=judge)
    unseen = [Response(ask("?"), str(row)) for row in range(600, 1200)]
    raced = skipping.rate(unseen, backend, silent, contests=owner[600:])
    assert len(asked_columns) < 0.35 * 600 * 20
    assert 3 not in asked_columns  # Its weight is zero.

    exact = full.rate(unseen, backend)
    same_winner = raced.reshape(-1, 6).argmax(axis=1) == exact.reshape(-1, 6).argmax(axis=1)
    assert same_winner.mean() >= 0.9
    assert np.corrcoef(skipping.rate(unseen, backend), exact)[0, 1] > 0.98
