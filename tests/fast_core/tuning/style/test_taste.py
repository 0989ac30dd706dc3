import numpy as np
import pytest

from fast_core.features import Feature
from fast_core.reward.farm import Belief
from fast_core.scoring.scale import Scale
from fast_core.tuning.style.folding import STUDY_SHARE
from fast_core.tuning.style.taste import CLEAR_WISH, FURTHEST, taste_of

FEATURES = [
    Feature("Length", "", "brief", "long", measure="length"),
    Feature("Exclamations", "", "calm", "lively"),
    Feature("Formality", "", "casual", "formal"),
    Feature("Sales pitch", "", "neutral", "like an advertisement"),
    Feature("Repetition", "", "fresh", "repetitive", measure="repetition"),
]
# The middle three are one matter of tone.
COVARIANCE = np.eye(5)
COVARIANCE[1:4, 1:4] = [[1, -0.8, 0.8], [-0.8, 1, -0.8], [0.8, -0.8, 1]]
# An unprompted answer is two standard deviations longer than the study's.
SCALE = Scale(np.array([np.log(920) - 2, 0, 0, 0, 0]), np.ones(5))


def taste(weights, error=0.3, by_hand=None):
    belief = Belief(np.append(weights, 0.0), error**2 * np.eye(6))
    return taste_of(FEATURES, belief, SCALE, COVARIANCE, by_hand or {})


def test_only_what_is_clear_is_stated():
    assert taste([-1.0, 0.1, 0, 0, 0]).wishes == ["brief"]
    assert taste([-1.0, 0.1, 0, 0, 0], error=0.6) is None


def test_a_weight_against_a_fault_is_no_style():
    assert taste([0, 0, 0, 0, -3.0]) is None


def test_a_taste_spread_over_related_features_is_clear_and_takes_their_first_names():
    """No weight here has a 90% interval that excludes zero."""
    assert sorted(taste([0, 0.4, -0.4, 0.45, 0]).wishes) == ["casual", "lively"]


def test_a_second_taste_is_not_crowded_out_by_the_names_of_the_first():
    assert set(taste([-0.8, 0.6, -0.6, 0.6, 0]).wishes) == {"lively", "casual", "brief"}


def test_related_features_follow_the_wanted_ones_and_length_stays_as_the_model_has_it():
    length, exclamations, formality, pitch, _ = taste([0, 0.6, -0.6, 0.6, 0]).aim
    assert [exclamations, formality] == pytest.approx([CLEAR_WISH, -CLEAR_WISH], abs=0.01)
    assert 0.8 * CLEAR_WISH < pitch < CLEAR_WISH
    assert length == pytest.approx(2 * STUDY_SHARE)


def test_a_wish_about_length_starts_from_the_models_own():
    assert taste([1.0, 0, 0, 0, 0]).aim[0] == pytest.approx(2 * STUDY_SHARE + CLEAR_WISH)
    assert taste([-1.0, 0, 0, 0, 0]).aim[0] == pytest.approx(2 * STUDY_SHARE - CLEAR_WISH)


def test_a_slider_needs_no_evidence_and_overrules_the_labels():
    assert taste([0, 0, 0, 0, 0], by_hand={0: 3.0}).wanted == {0: FURTHEST}
    assert taste([-1.0, 0, 0, 0, 0], by_hand={0: 0.5}).wishes == ["long"]
    assert taste([-1.0, 0, 0, 0, 0], by_hand={0: 0.0}) is None
