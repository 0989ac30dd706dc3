from dataclasses import replace

import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.evaluation import accuracy


@pytest.mark.parametrize("islands", [1, 3])
def test_labels_on_a_single_prompt_are_tested_on_responses_never_trained_on(islands):
    rng = np.random.default_rng(0)
    pairs = np.array([rng.choice(60 // islands, 2, replace=False) for _ in range(600)])
    pairs += 20 * (np.arange(600)[:, None] % islands)
    choices = simulation.label(
        np.ones((60, 1)), pairs, np.zeros(600, int), np.ones((9, 1)), 60, rng
    )
    choices = accuracy.regrouped(choices, seed=0)
    tested = 0
    for train, test in accuracy.splits(choices, seed=0):
        assert not np.intersect1d(choices.shown[train], choices.shown[test]).size
        assert train.mean() > 0.35
        tested += test.mean()
    assert tested == pytest.approx(1 if islands == 3 else 1 / 3, abs=0.06)
    given = replace(choices, group=np.arange(len(choices)) % 2)
    assert accuracy.regrouped(given, seed=0) is given
