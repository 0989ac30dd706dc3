from types import SimpleNamespace

import numpy as np
import pytest

from fast_core.data import ask, silent
from fast_core.evaluation.checks import win_rate
from fast_core.evaluation.comparison import verdicts
from fast_core.evaluation.comparison.personas import Persona
from fast_core.evaluation.comparison.splits import Split
from fast_core.evaluation.simulation import label


def judge_that(picks_first):
    def choose(model, requests, count, report):
        return np.array([[0.7, 0.1] if picks_first(text) else [0.1, 0.7] for text in requests])

    return SimpleNamespace(choose=choose)


def test_a_judge_is_asked_in_both_orders_so_a_favourite_position_wins_nothing():
    duels = [verdicts.Duel("Ada", ask("Tea?"), *pair) for pair in (("GOOD", "bad"), ("bad", "GOOD"))]
    fair = judge_that(lambda text: text.index("GOOD") < text.index("bad"))
    assert verdicts.ask_judge("", duels, fair, silent).tolist() == [1, 0]
    assert verdicts.ask_judge("", duels, judge_that(lambda text: True), silent).tolist() == [0.5, 0.5]


def test_a_judge_is_trusted_only_when_clearly_above_chance():
    checks = [(3, 3), (600, 1000), (20, 24)]
    assert [verdicts.beats_chance(win_rate(*check)) for check in checks] == [False, False, True]


def test_elo_worked_by_hand():
    # Winning three in four is 400·log₁₀(3) = 191 points. Player 2 does that to 1, who does it to 0.
    sides, won = np.repeat([[1, 0], [2, 1]], 400, axis=0), np.tile([1, 1, 1, 0.0], 200)
    ratings = verdicts.elo(sides, won, np.arange(800), players=3, seed=0)
    assert [rating.value for rating in ratings] == pytest.approx([1000, 1191, 1382], abs=1)
    assert ratings[1].low < 1170 < 1210 < ratings[1].high


def test_a_rule_counts_votes_and_is_not_won_by_saying_nothing_or_looping():
    brief, both = Persona(counts={"words": -1}), Persona(counts={"words": -1, "chatty words": -1})
    assert [brief.prefers(text, "It is made of leaves.") for text in ("Leaves.", "", "One two three four five")] == [
        1,
        0,
        0.5,
    ]
    assert both.prefers("You'll love it!", "It is made of leaves.") == 0.5
    assert Persona(counts={"words": 1}).prefers("tea is good " * 9, "Leaves.") == 0


def test_splits_keep_groups_apart_and_differ_by_number(world):
    z, pairs, groups = world
    choices = label(z, pairs, groups, np.ones((2, 8)), 600, np.random.default_rng(0))
    split = Split.of(choices, 0, seed=0)
    parts = [set(part.group.tolist()) for part in (split.pool, split.validation, split.held)]
    assert [len(part) for part in parts] == [50, 25, 25] and len(set.union(*parts)) == 100
    assert set(split.train(4).label) < set(split.train(8).label) and len(split.train(8)) == 16
    assert set(Split.of(choices, 0, 0).held.group) == parts[2] != set(Split.of(choices, 1, 0).held.group)
