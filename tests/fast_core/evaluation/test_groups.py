import numpy as np
import pytest

from fast_core.evaluation import groups
from fast_core.features import Feature

FEATURES = [Feature(name, "", f"less {name}", f"more {name}") for name in "abcdef"]
APART = np.eye(6)


def camps(count, size):
    rng = np.random.default_rng(0)
    return np.eye(6)[np.arange(count * size) % count] + rng.normal(0, 0.12, (count * size, 6))


@pytest.mark.parametrize(("count", "size"), [(2, 4), (3, 10), (4, 150)])
def test_planted_groups_are_found_whole(count, size):
    found = groups.clusters(camps(count, size), APART, seed=0)
    planted = [list(range(first, count * size, count)) for first in range(count)]
    assert sorted(cluster.rows.tolist() for cluster in found) == planted


@pytest.mark.parametrize("spreads", [[1] * 6, [3, 0.1, 0.1, 0.1, 0.1, 0.1], [0] * 6])
def test_people_who_differ_by_degrees_or_not_at_all_make_no_groups(spreads):
    for seed in range(5):
        weights = np.random.default_rng(seed).normal(size=(30, 6)) * spreads
        assert groups.clusters(weights, APART, seed) == []


def test_a_group_is_described_by_what_it_wants_more_than_the_others():
    weights = camps(2, 10)
    weights[:, 5] += 2  # Everybody wants this.
    assert groups.likes(FEATURES, weights, np.arange(0, 20, 2), APART) == ["more a"]
