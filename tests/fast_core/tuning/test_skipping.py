from types import SimpleNamespace

import numpy as np
import pytest

from fast_core.data import Response, ask, silent
from fast_core.features import Feature
from fast_core.scoring.scale import Scale
from fast_core.scoring.scorers import Rated
from fast_core.tuning.distillation import distil
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward

FEATURES = tuple(Feature(str(i), f"{i}?", "low", "high", scorer="judge", model="judge") for i in range(20))
OWNER = np.arange(1200) // 6


@pytest.fixture
def judged():
    """Ratings of 1,200 responses. Embeddings hold all of feature 0, half of feature 1, and nothing else."""
    rng = np.random.default_rng(0)
    embeddings, ratings = rng.normal(size=(1200, 16)), rng.normal(size=(1200, 20))
    ratings[:, 0], ratings[:, 1] = embeddings[:, 0], (embeddings[:, 1] + ratings[:, 1]) / 2**0.5
    return embeddings, 3 + ratings / 2


def test_a_head_is_used_only_where_it_agrees_on_held_out_responses(judged):
    embeddings, ratings = judged
    heads = distil(embeddings[:600], ratings[:600], np.arange(20), OWNER[:600])
    assert heads.columns.tolist() == [0]
    assert heads(embeddings[600:])[:, 0] == pytest.approx(ratings[600:, 0], abs=0.05)  # The ridge shrinks by 3%.
    # With more dimensions than responses a head can fit anything that it has seen.
    wide = np.random.default_rng(1).normal(size=(120, 400))
    assert not len(distil(wide, ratings[:120], np.arange(20), OWNER[:120]).columns)
    assert not len(distil(embeddings[:60], ratings[:60], np.arange(20), OWNER[:60]).columns)  # Too few to tell.


def test_skipping_finds_the_full_rewards_winners_from_far_fewer_ratings(judged):
    (embeddings, ratings), asked = judged, []
    weights = np.array([1, -1, 0.8, 0] + [0.15, -0.1] * 8)
    full = RewardModel(FEATURES, Scale.of(ratings[:600]), weights, "")
    reward = SkippingReward.of(full, ratings[:600], embeddings[:600], OWNER[:600])

    def judge(features, responses, report):
        asked.extend(feature.name for feature in features for _ in responses)
        cells = np.ix_([int(response.text) for response in responses], [int(feature.name) for feature in features])
        return Rated(ratings[cells], np.zeros(len(responses), bool))

    backend = SimpleNamespace(judge=judge, embed=lambda _, texts, __: Rated(embeddings[list(map(int, texts))], None))
    unseen = [Response(ask("?"), str(row)) for row in range(600, 1200)]
    raced = reward.rate(unseen, backend, silent, OWNER[600:])
    assert len(asked) < 0.3 * 600 * 20 and not {"0", "3"} & set(asked)
    whole = full.rate(unseen, backend)
    assert np.mean(raced.reshape(-1, 6).argmax(axis=1) == whole.reshape(-1, 6).argmax(axis=1)) >= 0.9
    assert np.corrcoef(reward.rate(unseen, backend), whole)[0, 1] > 0.98
