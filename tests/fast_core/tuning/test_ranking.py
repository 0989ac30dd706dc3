from dataclasses import replace

import numpy as np
import pytest

from fast_core.data import Sample, ask, silent
from fast_core.tuning.ranking import best, rank, trimmed

PROMPT = ask("Why do cats purr?")
GOOD = Sample("They purr when calm and content.", finished=True)


@pytest.mark.parametrize(
    ("tempting", "closeness"),
    [
        ("", 0.6),
        ("Why do cats purr?", 1.0),
        ("Stock markets fell sharply today.", 0.1),
        ("They purr a lot and " * 8, 0.6),
    ],
)
def test_a_high_reward_cannot_buy_an_unfit_answer(tempting, closeness):
    samples = [Sample(tempting, finished=True), GOOD]
    assert best(PROMPT, samples, np.array([9.0, 0.0]), np.array([closeness, 0.5])) == 1


def test_among_fit_answers_the_reward_decides_even_for_a_cut_off_one():
    samples = [GOOD, replace(GOOD, finished=False), GOOD]
    assert best(PROMPT, samples, np.array([0.0, 2.0, 1.0]), np.array([0.6, 0.5, 0.6])) == 1


def test_a_short_answer_that_reuses_the_questions_words_is_no_echo():
    texts = ("The capital of France is Paris.", "Paris, a large city, is its capital.")
    samples = [Sample(text, finished=True) for text in texts]
    prompt = ask("What is the capital of France?")
    assert best(prompt, samples, np.array([1.0, 0.0]), np.ones(2)) == 0


@pytest.mark.parametrize(
    ("text", "finished", "kept"),
    [
        ("Tips:\n1. Boil it (well).\n2. Pour 2.5", False, "Tips:\n1. Boil it (well)."),
        ("No sentence ends", False, "No sentence ends"),
        ("Yes. No full stop", True, "Yes. No full stop"),
        ('"Pack light."', True, "Pack light."),
        ('"Tea" or "chai"', True, '"Tea" or "chai"'),
    ],
)
def test_a_sample_is_trimmed_and_a_cut_off_one_stays_unfinished(text, finished, kept):
    assert trimmed(Sample(text, finished)) == Sample(kept, finished)


def test_a_sample_is_rewarded_as_trimmed_and_an_incumbent_as_it_is(backend, brevity):
    cut_off = Sample("Cats purr when calm. They also purr when they are hurt or", finished=False)
    quoted = Sample('"Cats purr when they are calm and content."', finished=True)

    def ranked_texts(trim):
        [ranked] = rank(
            brevity, [PROMPT], [[cut_off]], backend, silent, trim=trim, incumbents=[quoted]
        )
        return [sample.text for sample in ranked.samples]

    assert ranked_texts(trim=True) == ["Cats purr when calm.", quoted.text]
    assert ranked_texts(trim=False) == [quoted.text, cut_off.text]


def test_answers_far_outside_the_studys_range_are_still_ranked(backend, brevity):
    narrow = replace(brevity, scale=replace(brevity.scale, deviation=np.full(2, 0.01)))
    shorter = Sample("They purr when calm.", finished=True)
    [ranked] = rank(narrow, [PROMPT], [[GOOD, shorter]], backend, silent, trim=False)
    assert ranked.samples == [shorter, GOOD]


def test_only_strong_weights_become_wishes(brevity):
    length, lists = brevity.features
    assert brevity.wishes() == [length.low]
    assert replace(brevity, weights=np.array([1.0, 1.5])).wishes() == [lists.high, length.high]
    assert replace(brevity, weights=np.zeros(2)).wishes() == []
