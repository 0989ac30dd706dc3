import numpy as np
import pytest

from annotation.display import people_charts
from benchmarks.instruments import simulation
from fast_core.evaluation.population import holm, shared_weights, true_spread
from fast_core.features import Feature
from fast_core.reward.population import Hyperprior, fit_population


def test_the_spread_is_the_scatter_less_the_noise():
    estimates = np.array([-1.0, 0, 1])  # Their variance is 1.
    assert true_spread(estimates, np.full(3, 0.36))[0].value == pytest.approx(0.8)
    assert true_spread(estimates, np.full(3, 2.0))[0].value == 0


def test_what_the_prior_assumes_is_not_reported_as_found(world):
    z, pairs, groups = world
    choices = simulation.label(z, pairs, groups, np.zeros((3, 8)), 2, np.random.default_rng(0))
    population = fit_population(z, choices, Hyperprior(np.full(8, 0.5), np.ones(8)))
    for row in shared_weights([Feature("any", "", "less", "more")] * 8, population):
        assert row.mean.low < 0 < row.mean.high


def test_a_shared_weight_and_a_disputed_one_are_told_apart(world):
    z, pairs, groups = world
    weights = np.zeros((40, 8))
    weights[:, 0] = 0.7
    weights[:, 1] = [0.7, -0.7] * 20
    choices = simulation.label(z, pairs, groups, weights, 32, np.random.default_rng(0))
    features = [Feature(str(column), "", "less", "more") for column in range(8)]
    rows = shared_weights(features, fit_population(z, choices, simulation.neutral_start(8)))
    shared, disputed = sorted(rows[:2], key=lambda row: row.feature)
    assert (shared.feature, disputed.feature) == ("0", "1")
    assert shared.mean.low < 0.7 < shared.mean.high
    assert shared.spread.low == 0
    assert disputed.mean.low < 0 < disputed.mean.high
    assert disputed.spread.low > 0.3
    assert disputed.spread.value == pytest.approx(0.7, abs=0.3)
    assert max(shared.mean_p, disputed.spread_p) < 0.001
    assert min(shared.spread_p, disputed.mean_p, *(row.mean_p for row in rows[2:])) > 0.05
    chart = people_charts.disagreement(rows)
    with_spread = sorted((row.spread.value for row in rows if row.spread.value), reverse=True)
    assert list(chart.data[0].x) == with_spread
    assert chart.layout.yaxis.ticktext[0] == "1"
    assert len(with_spread) < len(rows)


def test_holms_adjustment_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.9, 0.6]) == [1, 1]
