from dataclasses import replace

import pytest

from fast_core.tuning import planning
from fast_core.tuning.presets import Round

BASE = Round(
    0,
    reward=0.0,
    words=40,
    finished=0.9,
    winners_reward=None,
    repetition=0.02,
    closeness=0.6,
    drift=0.0,
)
GOOD = replace(BASE, number=1, reward=1.0, drift=0.4)


@pytest.mark.parametrize(
    ("hack", "words"),
    [({"repetition": 0.5}, "repeat"), ({"closeness": 0.2}, "stray"), ({"drift": 5.0}, "drifted")],
)
def test_a_higher_reward_cannot_buy_a_hacked_round(hack, words):
    hacked = replace(GOOD, number=2, reward=9.0, **hack)
    assert planning.best_round([BASE, GOOD, hacked]) == GOOD
    [warning] = planning.tuning_warnings(BASE, hacked)
    assert words in warning


def test_the_best_sound_round_is_kept_and_only_harm_is_warned_of():
    assert planning.best_round([BASE, GOOD, replace(GOOD, number=2, reward=1.5)]).number == 2
    assert planning.best_round([BASE, GOOD, replace(GOOD, number=2, reward=0.5)]).number == 1
    assert (
        planning.tuning_warnings(BASE, GOOD)
        == planning.tuning_warnings(BASE, replace(GOOD, words=100))
        == ()
    )
    assert planning.tuning_warnings(BASE, replace(GOOD, reward=-1)) == ("the reward fell",)
    assert "seldom end" in planning.tuning_warnings(BASE, replace(GOOD, words=100, finished=0.2))[0]


FOLDED = replace(BASE, reward=1.0, drift=1.8)
REFINED = replace(FOLDED, number=1, reward=1.2, wins=4 / 6, drift=2.4)


def test_the_best_refinement_is_kept_and_its_drift_judged_by_its_growth():
    better = replace(REFINED, number=2, reward=1.5)
    assert planning.best_refinement([FOLDED, REFINED, better]) == better
    assert planning.best_refinement([FOLDED, REFINED, replace(better, drift=3.9)]) == REFINED


@pytest.mark.parametrize(
    "flaw",
    [
        {"reward": 1.0},
        {"reward": 9.0, "wins": 0.5},
        {"repetition": 0.5},
        {"closeness": 0.2},
        {"words": 100, "finished": 0.2},
    ],
)
def test_a_refinement_that_does_not_win_cleanly_leaves_the_folded_adapter(flaw):
    assert planning.best_refinement([FOLDED, replace(REFINED, **flaw)]) == FOLDED
