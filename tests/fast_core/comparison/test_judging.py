from types import SimpleNamespace

import numpy as np
import pytest

from fast_core.comparison import judging
from fast_core.data import ask, silent
from fast_core.errors import StudioError
from fast_core.evaluation.checks import win_rate


def judge_that(picks_first):
    def choose(model, requests, count, report):
        return np.array([[0.7, 0.1] if picks_first(text) else [0.1, 0.7] for text in requests])

    return SimpleNamespace(choose=choose)


def test_a_judge_is_asked_in_both_orders_so_a_favourite_position_wins_nothing():
    duels = [judging.Duel("Ada", ask("Tea?"), *pair) for pair in (("GOOD", "bad"), ("bad", "GOOD"))]
    fair = judge_that(lambda text: text.index("GOOD") < text.index("bad"))
    assert judging.ask_judge("", duels, fair, silent).tolist() == [1, 0]
    assert judging.ask_judge("", duels, judge_that(lambda text: True), silent).tolist() == [
        0.5,
        0.5,
    ]


def test_a_judge_that_names_neither_answer_is_refused():
    mute = SimpleNamespace(choose=lambda *_: np.zeros((2, 2)))
    with pytest.raises(StudioError, match="name neither answer"):
        judging.ask_judge("m", [judging.Duel("Ada", ask("Tea?"), "a", "b")], mute, silent)


def test_a_judge_is_trusted_only_when_clearly_above_chance():
    checks = [(3, 3), (600, 1000), (20, 24)]
    assert [judging.beats_chance(win_rate(*check)) for check in checks] == [False, False, True]


def test_elo_worked_by_hand():
    # Winning three in four is 400·log₁₀(3) = 191 points. Player 2 does that to 1, who does it to 0.
    sides = np.repeat([[1, 0], [2, 1]], 400, axis=0)
    won = np.tile([1, 1, 1, 0.0], 200)
    ratings = judging.elo(sides, won, np.arange(800), players=3, seed=0)
    assert [rating.value for rating in ratings] == pytest.approx([1000, 1191, 1382], abs=1)
    assert 1130 < ratings[1].low < 1170 < 1210 < ratings[1].high < 1250
