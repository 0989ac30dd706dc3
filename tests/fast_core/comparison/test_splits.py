import numpy as np

from benchmarks.instruments.simulation import label
from fast_core.comparison.plans import Split


def test_splits_keep_groups_apart_and_differ_by_number(world):
    z, pairs, groups = world
    choices = label(z, pairs, groups, np.ones((2, 8)), 600, np.random.default_rng(0))
    split = Split.of(choices, 0, seed=0)
    training = set(split.training.group)
    validation = set(split.validation.group)
    held = set(split.held.group)
    assert (len(training), len(validation), len(held)) == (50, 25, 25)
    assert len(training | validation | held) == 100

    assert len(split.train(8)) == 16
    assert set(split.train(4).label) < set(split.train(8).label)
    assert set(Split.of(choices, 0, seed=0).held.group) == held
    assert set(Split.of(choices, 1, seed=0).held.group) != held
