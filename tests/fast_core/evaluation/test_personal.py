from dataclasses import replace

import numpy as np
import pytest

from benchmarks.instruments import simulation
from fast_core.data import silent
from fast_core.evaluation import population
from fast_core.evaluation.accuracy import Texts


@pytest.fixture
def study(world):
    def with_signs(signs):
        z, pairs, groups = world
        weights = 1.5 * np.outer(signs, np.eye(8)[0])
        choices = simulation.label(z, pairs, groups, weights, 40, np.random.default_rng(0))
        return Texts(z, simulation.neutral_start(8), z[:, 7], z), choices

    return with_signs


@pytest.mark.parametrize(("signs", "better"), [([1, -1] * 6, True), ([1] * 12, False)])
def test_personal_beats_pooled_only_where_people_differ_and_never_with_shuffled_names(
    study, signs, better
):
    comparison = population.compare_with_pooled(*study(signs), 0, silent)
    assert ("predict better" in comparison.verdict) == (comparison.named.accuracy.low > 0) == better
    assert comparison.shuffled.accuracy.low <= 0


def test_shuffled_names_gain_nothing_where_a_few_people_label_the_same_pairs(world):
    z, pairs, groups = world
    weights = np.tile(np.linspace(-0.6, 0.6, 8), (3, 1))
    choices = simulation.label(z, pairs, groups, weights, len(pairs), np.random.default_rng(0))
    comparison = population.compare_with_pooled(
        Texts(z, simulation.neutral_start(8), z[:, 7], z), choices, 0, silent
    )
    assert comparison.shuffled.accuracy.low <= 0
    assert comparison.shuffled.log_loss.high >= 0


def test_no_forecast_depends_on_a_label_of_its_own_group(study):
    texts, choices = study([1, -1] * 3)
    own = choices.group == choices.group[0]
    flipped = replace(choices, chosen=np.where(own, 1 - choices.chosen, choices.chosen))
    before, after = (population.forecast(texts, one, 0, silent) for one in (choices, flipped))
    assert np.array_equal(before.personal[own], after.personal[own])
    assert np.array_equal(before.pooled[own], after.pooled[own])
    assert not np.allclose(before.personal[~own], after.personal[~own])


def test_one_person_cannot_be_pooled(study):
    assert population.compare_with_pooled(*study([1]), 0, silent) is None
