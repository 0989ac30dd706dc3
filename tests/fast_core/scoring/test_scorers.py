import math
from dataclasses import replace

import numpy as np
import pytest

from fast_core.data import Response, ask
from fast_core.features import Feature, catalogue, relevance
from fast_core.scoring import measured, scorers

COUNTED = {feature.measure: feature for feature in measured.MEASURED}


def answers(*texts, prompt="How do I boil an egg?"):
    return [Response(ask(prompt), text) for text in texts]


@pytest.mark.parametrize(
    ("measure", "text", "value"),
    [
        ("length", "Boil it.", math.log(28)),
        ("lists", "- one\n- two\n3. three\n-4 is not", math.log(4)),
        ("overlap", "Just boil it.", 1),
        ("repetition", "a b c a b c", 0.5),
        ("whole", 'He said "done."', 1),
        ("whole", "and then", 0),
        ("whole", "Run:\n```sh\nls -a\n```\n", 1),
        ("whole", "Run:\n```sh\nls -a;", 0),
        ("whole", "Pack:\n- a towel\n- a hat", 1),
        ("whole", "1. Leek\n2. Kale", 1),
        ("whole", "| tea | 2 |", 1),
        ("whole", "- a towel\n\nAnd then you", 0),
        ("empty", " … ", 0),
    ],
)
def test_measures_worked_by_hand(measure, text, value):
    assert measured.measure([COUNTED[measure]], answers(text))[0, 0] == pytest.approx(value)


def test_every_measure_is_finite_on_awkward_texts():
    values = measured.measure(
        measured.MEASURED, answers("", "\n", "你好。", "(" * 50_000, "مرحبا", prompt="")
    )
    assert all(map(math.isfinite, values.flat))


def test_a_judges_wobble_is_not_blown_up_into_a_signal():
    scores = np.array([[1.0], [1.0001]])
    assert (
        abs(scorers.scale([Feature("Verse", "", "", "", scorer="judge")], scores)(scores)).max()
        < 0.001
    )


def test_a_scores_key_follows_what_decides_the_score_and_nothing_else():
    feature = Feature("Rhyme", "Does it rhyme?", "plain", "rhymed", model="one")
    assert replace(feature, name="Verse", question="Is it verse?").key == feature.key
    changes = [
        {"model": "two"},
        {"high": "in verse"},
        {"scorer": "judge"},
        {"high_examples": ("cat, hat",)},
    ]
    assert len({replace(feature, **change).key for change in changes} | {feature.key}) == 5


def test_the_catalogue_has_a_hundred_distinct_qualities_with_example_pairs():
    entries = catalogue("any")
    assert len({feature.name for feature in entries}) == len(entries) >= 100
    assert all(len(f.low_examples) == len(f.high_examples) >= 4 for f in entries)


def test_the_embedder_orders_unseen_texts_and_flags_those_it_cut(backend, embedder):
    [formality] = [feature for feature in catalogue(embedder) if feature.name == "Formality"]
    responses = answers(
        "yeah just chuck the egg in, you'll be fine lol",
        "The egg should be immersed for seven minutes.",
        "Stock markets fell sharply.",
        "An egg is oval. " * 100,
        "",
    )
    rated = scorers.score([formality, relevance(embedder), COUNTED["length"]], responses, backend)
    casual, formal, off_topic, _, _ = rated.values
    assert casual[0] < formal[0]
    assert off_topic[1] < 0.2 < formal[1]
    assert rated.cut.tolist() == [False, False, False, True, False]
