import numpy as np
import pytest

from fast_core.features import statement
from fast_core.reward.feedback import Contrasts, p_value_of_any_taste, stated_likings
from fast_core.scoring.measured import MEASURED
from fast_core.text import from_first_difference

FEATURES = [statement(f"is about topic {number}", "researcher") for number in range(30)]


def edits(differences):
    values = np.stack([differences, np.zeros_like(differences)], axis=1)
    count = len(differences)
    return Contrasts.of(["edit"] * count, [(1, 0)] * count, values.reshape(2 * count, -1))


def rated(values, ratings, kinds=None):
    return Contrasts.of(kinds or ["rating"] * len(values), [(one,) for one in ratings], values)


def stated(contrasts, features=FEATURES):
    found = stated_likings(features, np.ones(len(features), bool), contrasts)
    return [(one.column, one.more) for one in found]


def test_gaps_are_as_worked_out_by_hand():
    values = np.array([[3.0], [1], [5], [1], [2], [9], [4], [4], [np.nan], [0]])
    kinds = ["edit", "rating", "rating", "thumb", "thumb", "pick", "edit"]
    ratings = [(1, 0), (5,), (4,), (-1,), (1,), (1, 1), (1, 0)]
    gaps = Contrasts.of(kinds, ratings, values).gaps[:, 0]
    # A 4 is below this person's usual rating, though it is far above any thumb.
    assert gaps.tolist() == [2, 2, 2, 3.5, 3.5, 0, 0]


@pytest.mark.parametrize("usual", [1, 50])
def test_a_rating_counts_against_the_persons_usual_level(usual):
    values = np.random.default_rng(0).normal(size=(30, 30))
    assert stated(rated(values, usual + (values[:, 4] < 0))) == [(4, False)]


def test_somebody_who_likes_everything_says_nothing():
    contrasts = rated(np.random.default_rng(0).normal(3, size=(30, 30)), [0.1] * 30)
    assert (contrasts.informative, stated(contrasts)) == (0, [])


def test_ten_steady_edits_are_enough_and_chance_seldom_is():
    rng = np.random.default_rng(0)
    steady = np.zeros(30)
    steady[7] = 1

    def with_taste():
        return edits(rng.normal(size=(10, 30)) * (1 - 0.7 * steady) + 2 * steady)

    assert np.mean([stated(with_taste())[:1] == [(7, True)] for _ in range(30)]) > 0.9
    by_chance = [stated(edits(rng.normal(size=(10, 30)))) for _ in range(150)]
    by_chance += [
        stated(rated(rng.normal(size=(30, 30)), rng.random(30) < 0.8)) for _ in range(150)
    ]
    assert np.mean([bool(found) for found in by_chance]) <= 0.05


def test_a_slight_side_effect_is_not_named_and_a_second_habit_is():
    features = [one for one in MEASURED if one.measure in ("length", "emoji", "lists")]
    assert [one.measure for one in features] == ["length", "lists", "emoji"]
    differences = np.array([[-0.05, 0, -2]] * 12 + [[-0.05, -2, 0]] * 12)
    assert sorted(stated(edits(differences), features)) == [(1, False), (2, False)]


def test_a_taste_with_no_name_shows_in_the_embeddings():
    noise = np.random.default_rng(0).normal(size=(12, 50))
    assert (
        p_value_of_any_taste(edits(noise + 0.5)) < 0.01 < 0.2 < p_value_of_any_taste(edits(noise))
    )


def test_a_model_reads_two_answers_from_where_they_differ():
    start = "Boil water. Add salt. "
    assert from_first_difference([start + "Add ham.", start + "Add peas."]) == [
        "Add ham.",
        "Add peas.",
    ]
    assert from_first_difference([start + "Add ham.", start]) == ["Add salt. Add ham.", "Add salt."]
    assert from_first_difference([start]) == [start]
