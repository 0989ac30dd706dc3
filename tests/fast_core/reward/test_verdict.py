import numpy as np

from benchmarks.instruments import simulation
from fast_core.features import Feature
from fast_core.reward.verdict import stated_likings

NAMED, PATTERNS = 20, 12
FEATURES = [Feature(f"named {n}", "", "", "") for n in range(NAMED)]
FEATURES += [Feature("", "", "", "", source="embedding direction")] * PATTERNS
PAIRS = np.arange(800).reshape(-1, 2)


def world(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(800, len(FEATURES))), rng


def likings(z, rng, count, **weights):
    taste = np.zeros((1, z.shape[1]))
    for name, weight in weights.items():
        taste[0, int(name[1:])] = weight
    choices = simulation.label(z, PAIRS, np.arange(400), taste, count, rng)
    return stated_likings(FEATURES, z, choices)


def test_two_tastes_are_both_stated_with_their_directions_and_nothing_else_is():
    first, second = likings(*world(), 120, c3=4, c7=-2.5)
    assert (first.column, first.more, second.column, second.more) == (3, True, 7, False)
    assert first.agreed > 0.75 * first.differed


def test_few_random_clickers_are_told_anything():
    z, rng = world()
    assert np.mean([bool(likings(z, rng, 24)) for _ in range(300)]) < 0.05


def test_a_feature_that_only_goes_with_an_unnamed_taste_is_seldom_stated():
    z, rng = world()
    taste = np.eye(z.shape[1])[[NAMED] * 20] * 6
    z[:, 0] = 0.6 * z[:, NAMED] + 0.8 * z[:, 0]
    choices = simulation.label(z, PAIRS, np.arange(400), taste, 100, rng)

    def told(features, z):
        each = (choices[rows] for rows in choices.by_person().values())
        return np.mean([bool(stated_likings(features, z, theirs)) for theirs in each])

    assert told(FEATURES[:NAMED], z[:, :NAMED]) > 0.7
    assert told(FEATURES, z) < 0.3
    z[:, 1] = z[:, NAMED]  # Now it has a name.
    assert told(FEATURES, z) == 1


def test_a_near_copy_is_named_along_with_a_liking_and_not_as_a_second_one():
    z, rng = world()
    z[:, 1] = z[:, 0] + 0.05 * z[:, 1]
    [only] = likings(z, rng, 40, c0=5)
    assert {only.column, *only.along_with} == {0, 1}
