import pytest

from annotation import commands
from annotation.learning import feature_sets, profiles, steps
from annotation.learning.feature_sets import Wording
from fast_core.errors import StudioError
from storage.profiles import history

FOOD = Wording(
    name="Food",
    question="",
    low="not about food",
    high="about food",
    low_examples=("The meeting is at noon.",),
    high_examples=("Roast the garlic in butter and season the soup.",),
)


def score_count(study):
    return study.value("SELECT count(*) FROM scores")


def test_only_what_changed_is_scored_again_and_old_profiles_keep_their_features(space, label):
    study = space.study
    client = space.client()
    person = label(space, "Ada", 10)
    commands.profile(space, client, "Ada")
    [old] = history(study, person.id)
    before = score_count(study)
    assert profiles.what_changed(study, old) == []

    feature_sets.edit(study, "Length", Wording("Size", "How big?", "small", "big"))
    feature_sets.drop(study, "Lists")
    assert commands.profile(space, client, "Ada").weights[0].feature == "Size"
    assert score_count(study) == before

    feature_sets.add(study, space.options, FOOD)
    scored = steps.score(study, space.caches, client)
    pooled = {(answer.prompt, answer.text) for answer in scored.pool}
    assert score_count(study) == before + len(scored.scores) + len(pooled)
    assert scored.feature_set.version == 4
    assert scored.features[-1].origin == "researcher"

    assert {"Length", "Lists"} <= {weight.feature for weight in profiles.saved_weights(study, old)}
    label(space, person, 1)
    assert profiles.what_changed(study, old) == [
        "the labels have changed",
        "the features have changed",
    ]


@pytest.mark.parametrize(
    ("wording", "cause"),
    [
        (Wording("length", "", "a", "b"), "already a feature"),
        (Wording("New", "", "same", "same"), "different descriptions"),
        (Wording("New", "", "a", "b", ("one",)), "both ends"),
    ],
)
def test_a_badly_worded_feature_is_refused(counted, wording, cause):
    with pytest.raises(StudioError, match=cause):
        feature_sets.add(counted.study, counted.options, wording)


def test_the_second_round_finds_what_is_missing_and_is_redone_inside_each_split(space, label):
    space.study.change_settings(order="fixed")
    for name in ("Lists", "Paragraphs", "Bold and headings"):
        feature_sets.drop(space.study, name)
    label(space, "Ada", 90, lambda text: text.count("\n"))
    feature_set = commands.discover(space, space.client(), second_round=True)
    origins = {feature.name: feature.origin for feature in feature_set.features}
    assert origins["Lists"] == "built in, second round"
    assert commands.evaluate(space, space.client()).second_round
