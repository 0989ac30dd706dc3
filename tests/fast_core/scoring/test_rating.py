import numpy as np
import pytest

from fast_core.data import Response, ask
from fast_core.features import catalogue
from fast_core.models.engine import shorten_roughly
from fast_core.scoring import scorers


def test_the_expected_rating_worked_by_hand():
    probabilities = np.array([[0.1, 0, 0, 0, 0.3], [0, 0, 0, 0, 0]])
    assert scorers.expected_rating(probabilities).tolist() == pytest.approx(
        [4, np.nan], nan_ok=True
    )


def test_a_served_judge_reads_the_ends_of_a_long_text_and_its_cost_counts_no_more():
    response = Response(ask("Tea?"), "First " + "word " * 5_000 + "last.")
    prompt, text = scorers.shortened(response, shorten_roughly)
    assert prompt == "Tea?"
    assert text.startswith("First") and text.endswith("last.") and len(text) < 4_200

    features = catalogue("")[:3]
    sent = sum(
        len(scorers.rating_start(prompt, text) + scorers.rating_question(feature))
        for feature in features
    )
    assert scorers.tokens_to_rate(features, [response]) == sent // 4
