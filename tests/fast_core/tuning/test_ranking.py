from dataclasses import replace

import numpy as np
import pytest

from fast_core.data import Sample, ask, silent
from fast_core.tuning.guard import GuardResult, Ruling
from fast_core.tuning.ranking import in_order, rank, trimmed

PROMPT = ask("Why do cats purr?")
GOOD = Sample("They purr when calm and content.", finished=True)


def test_a_high_reward_cannot_buy_an_unfit_answer():
    verdicts = [GuardResult("refuses", 0.1), GuardResult(unsure=True), GuardResult(), GuardResult()]
    order, ruling = in_order(verdicts, np.array([9.0, 5.0, 0.0, 1.0]))
    assert (order, ruling) == ([3, 2, 1, 0], Ruling(overruled="refuses"))
    assert in_order(verdicts, np.zeros(4)) == ([2, 3, 1, 0], Ruling())


def test_when_none_passes_the_least_bad_wins_and_the_ruling_says_so():
    verdicts = [GuardResult("is off the question", 0.9), GuardResult("is off the question", 0.1)]
    order, ruling = in_order(verdicts, np.array([9.0, 0.0]))
    assert order == [1, 0]
    assert ruling.remark.startswith("none passed the guard")


@pytest.mark.parametrize("winners_only", [False, True])
def test_a_text_about_bananas_loses_to_a_reply_to_the_complaint(backend, brevity, winners_only):
    complaint = ask("My parcel is two weeks late and nobody answers my emails.")
    bananas = Sample("Bananas are rich in potassium.", finished=True)
    reply = Sample("I'm sorry. I have traced the order, and it arrives on Friday.", finished=True)
    overruled, left_alone = rank(
        brevity,
        [complaint, PROMPT],
        [[bananas, reply], [reply, GOOD]],
        backend,
        silent,
        trim=False,
        winners_only=winners_only,
    )
    assert (overruled.samples[0], overruled.ruling) == (reply, Ruling("is off the question"))
    assert (left_alone.samples[0], left_alone.ruling) == (GOOD, Ruling())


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


def test_only_strong_weights_become_preferences(brevity):
    length, lists = brevity.features
    assert brevity.preferences() == [length.low]
    assert replace(brevity, weights=np.array([1.0, 1.5])).preferences() == [lists.high, length.high]
    assert replace(brevity, weights=np.zeros(2)).preferences() == []
