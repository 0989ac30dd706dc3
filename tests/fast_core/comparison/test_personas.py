import pytest

from fast_core.comparison.judging import Persona
from fast_core.errors import StudioError

FIVE_WORDS = "It is made of leaves."


def test_each_count_has_one_vote():
    brief = Persona(counts={"words": -1})
    assert brief.prefers("Leaves.", FIVE_WORDS) == 1
    assert brief.prefers("One two three four five", FIVE_WORDS) == 0.5
    brief_and_formal = Persona(counts={"words": -1, "chatty words": -1})
    assert brief_and_formal.prefers("You'll love it!", FIVE_WORDS) == 0.5


def test_a_rule_is_not_won_by_saying_nothing_or_by_looping():
    assert Persona(counts={"words": -1}).prefers("", FIVE_WORDS) == 0
    assert Persona(counts={"words": 1}).prefers("tea is good " * 9, "Leaves.") == 0


@pytest.mark.parametrize("counts", [{"rhymes": 1}, {"words": 2}])
def test_an_unknown_count_is_refused_with_the_known_ones(counts):
    with pytest.raises(StudioError, match="list items"):
        Persona(counts=counts)
