from dataclasses import replace

import numpy as np
import pytest

from fast_core.discovery import second_round
from fast_core.evaluation import simulation
from fast_core.reward.population import Start

CURRENT = 4  # The study has the first four of the eight features.


def labels(world, weights_on_left_out):
    """From people who like feature 0, and weigh the left-out feature 6 as given."""
    z, pairs, groups = world
    weights = np.zeros((len(weights_on_left_out), 8))
    weights[:, 0] = 1
    weights[:, 6] = weights_on_left_out
    return simulation.label(z, pairs, groups, weights, 60, np.random.default_rng(0))


def missing_features(z, candidates, choices):
    picks, residuals = second_round.pick_residuals(z[:, :CURRENT], choices, Start.neutral(CURRENT))
    return second_round.missing_features(z[:, :CURRENT], candidates, picks, residuals)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([1.5] * 10, [2]), ([1.5, -1.5] * 5, [2]), ([0] * 10, [])],
    ids=["people agree", "people disagree", "nobody cares"],
)
def test_a_left_out_feature_is_found_if_people_choose_by_it(world, weights, expected):
    z, _, _ = world
    assert missing_features(z, z[:, CURRENT:], labels(world, weights)) == expected


def test_near_duplicates_of_a_current_or_an_added_feature_are_passed_over(world):
    z, _, _ = world
    choices = labels(world, [1.5] * 10)
    like_current = np.column_stack([z[:, 1] + 0.5 * z[:, 6]])
    assert missing_features(z, like_current, choices) == []
    like_each_other = np.column_stack([z[:, 6], z[:, 6] + 0.5 * z[:, 7]])
    assert len(missing_features(z, like_each_other, choices)) == 1


def test_many_labels_in_a_few_groups_are_too_little_evidence(world):
    z, _, _ = world
    choices = labels(world, [1.5] * 10)
    assert missing_features(z, z[:, CURRENT:], replace(choices, group=choices.group % 5)) == []


def test_a_residual_is_small_where_the_current_features_predict_the_pick(world):
    z, pairs, groups = world
    choices = simulation.label(z, pairs, groups, np.eye(8)[:2] * 5, 60, np.random.default_rng(0))
    picks, residuals = second_round.pick_residuals(z, choices, Start.neutral(8))
    assert residuals.sum(axis=1) == pytest.approx(0)
    assert 0 < residuals[np.arange(len(picks)), picks.chosen].mean() < 0.25
