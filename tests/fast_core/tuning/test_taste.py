import numpy as np
import pytest

from fast_core.data import Response, ask
from fast_core.features import Feature
from fast_core.reward.verdict import Stated
from fast_core.scoring.measured import measure
from fast_core.scoring.scale import Scale
from fast_core.tuning.style_model import STUDY_SHARE
from fast_core.tuning.taste import CLEAR_PREFERENCE, FURTHEST, UNPROMPTED_ANSWER, taste_of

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
[[UNPROMPTED_LENGTH]] = measure(FEATURES[:1], [UNPROMPTED_ANSWER])
SCALE = Scale(np.array([UNPROMPTED_LENGTH - 2, 0, 0, 0, 0]), np.ones(5))


def taste(signs, by_hand=None, scale=SCALE):
    likings = [Stated(column, sign > 0, 9, 10, ()) for column, sign in enumerate(signs) if sign]
    return taste_of(FEATURES, likings, scale, COVARIANCE, by_hand or {})


def test_only_what_the_verdict_states_is_wished_for():
    assert taste([-1, 1, 0, 0, 0]).preferences == ["brief", "lively"]
    assert taste([0, 0, 0, 0, 0]) is None


def test_a_sliders_preference_is_not_credited_to_the_picks():
    wanted = taste([-1, 1, 0, 0, 0], by_hand={0: 0.5})
    assert wanted.with_origins == "lively (shown by their picks); long (set by hand)"


def test_a_preference_for_brevity_aims_well_under_the_length_of_a_study_of_short_answers():
    study = [Response(ask("?"), "words " * count) for count in (20, 80)]
    lengths = measure(FEATURES[:1], study)
    scale = Scale(np.array([lengths.mean(), 0, 0, 0, 0]), np.array([lengths.std(), 1, 1, 1, 1]))
    assert taste([-1.0, 0, 0, 0, 0], scale=scale).target[0] < -0.3


def test_related_features_follow_the_wanted_ones_and_length_stays_as_the_model_has_it():
    length, exclamations, formality, pitch, _ = taste([0, 1, -1, 0, 0]).target
    assert [exclamations, formality] == pytest.approx(
        [CLEAR_PREFERENCE, -CLEAR_PREFERENCE], abs=0.01
    )
    assert 0.8 * CLEAR_PREFERENCE < pitch < CLEAR_PREFERENCE
    assert length == pytest.approx(2 * STUDY_SHARE)


def test_a_preference_about_length_starts_from_the_models_own():
    assert taste([1.0, 0, 0, 0, 0]).target[0] == pytest.approx(2 * STUDY_SHARE + CLEAR_PREFERENCE)
    assert taste([-1.0, 0, 0, 0, 0]).target[0] == pytest.approx(2 * STUDY_SHARE - CLEAR_PREFERENCE)


def test_a_slider_needs_no_evidence_and_overrules_the_labels():
    assert taste([0, 0, 0, 0, 0], by_hand={0: 3.0}).wanted == {0: FURTHEST}
    assert taste([-1.0, 0, 0, 0, 0], by_hand={0: 0.5}).preferences == ["long"]
    assert taste([-1.0, 0, 0, 0, 0], by_hand={0: 0.0}) is None
