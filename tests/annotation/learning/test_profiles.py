from dataclasses import replace

import pytest

from annotation.labelling import people
from annotation.learning import evaluating, feature_sets, profiles, steps
from annotation.learning.feature_sets import Wording
from annotation.runtime.options import Options
from annotation.workspace import Work
from fast_core.errors import StudioError
from fast_core.scoring import scorers
from storage import profiles as stored


def has_list(text):
    return text.count("\n")


def profile_of(space, person):
    return profiles.profile(space, steps.analyse(space.work()), person)


def score_count(space):
    return space.study.rows("SELECT count(*) FROM scores")[0][0]


@pytest.mark.parametrize(
    ("taste", "feature", "sign"), [(lambda text: -len(text), "Length", -1), (has_list, "Lists", 1)]
)
def test_a_profile_names_the_persons_taste(space, label, taste, feature, sign):
    found = profile_of(space, label(space, "Ada", 24, taste))
    assert (found.weights[0].feature, found.weights[0].sure, found.held_out.clear) == (
        feature,
        True,
        True,
    )
    assert found.weights[0].weight * sign > 0
    assert "all-MiniLM-L6-v2" in found.scored_by


def test_a_person_with_no_labels_is_told_so(space):
    with pytest.raises(StudioError, match="Ada has no labels yet"):
        profile_of(space, people.join(space, "Ada"))


def test_evidence_and_the_waterfall_agree_with_the_labels(space, label):
    person, analysis = label(space, "Ada", 12), steps.analyse(space.work())
    own, belief = profiles.fitted(space, analysis, person)
    support, against, counts = profiles.evidence(analysis, own, belief, column=0)
    assert (counts[1], against) == (0, [])
    assert all(len(label.picked) > len(label.passed_over[0]) for label in support)
    shares, chance = profiles.explain(analysis, belief, 0, 1)
    assert sum(shares.values()) == pytest.approx(
        (analysis.scored.z[0] - analysis.scored.z[1]) @ belief.weights
    )
    assert (chance > 0.5) == (sum(shares.values()) > 0)


def test_reopening_a_scored_study_calls_no_model(open_space, folder, monkeypatch):
    space = open_space(folder)
    monkeypatch.setattr(space.worker, "call", lambda *_, **__: pytest.fail("a model was called"))
    assert steps.score(space.work()).scores.shape[0] == 192


def test_only_what_changed_is_scored_again_and_old_profiles_keep_their_features(space, label):
    work, person = space.work(), label(space, "Ada", 10)
    profile_of(space, person)
    [old], before = stored.history(space.study, person.id), score_count(space)
    assert profiles.what_changed(space, old) == []

    feature_sets.edit(work, "Length", Wording("Size", "How big?", "small", "big"))
    feature_sets.drop(work, "Lists")
    assert profile_of(space, person).weights[0].feature == "Size"
    assert score_count(space) == before

    examples = ("The meeting is at noon.",), ("Roast the garlic in butter and season the soup.",)
    feature_sets.add(work, Wording("Food", "", "not about food", "about food", *examples))
    scored = steps.score(work)
    assert score_count(space) == before + len(scored.scores) + len(
        {(a.prompt, a.text) for a in scored.pool}
    )
    assert (scored.feature_set.version, scored.features[-1].origin) == (4, "researcher")

    assert {"Length", "Lists"} <= {weight.feature for weight in profiles.saved_weights(space, old)}
    label(space, person, 1)
    assert profiles.what_changed(space, old) == [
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
def test_a_badly_worded_feature_is_refused(space, wording, cause):
    with pytest.raises(StudioError, match=cause):
        feature_sets.add(space.work(), wording)


def test_the_second_round_finds_what_is_missing_and_is_redone_inside_each_split(space, label):
    work = space.work()
    space.change_settings(order="fixed")
    for name in ("Lists", "Paragraphs", "Bold and headings"):
        feature_sets.drop(work, name)
    label(space, "Ada", 90, has_list)
    found = feature_sets.discover_again(work)
    assert ("Lists", "built in, second round") in [
        (feature.name, feature.origin) for feature in found.features
    ]
    assert evaluating.evaluate(work).second_round


@pytest.mark.parametrize(
    ("asked", "scorer", "warning"),
    [(None, "embedding", "instead"), ("judge", "judge", "not trust")],
)
def test_a_judge_that_fails_its_check_is_never_used_in_silence(
    space, monkeypatch, asked, scorer, warning
):
    monkeypatch.setattr(scorers, "check_judge", lambda *_: 0.55)
    work = replace(
        space.work(), options=Options("judge-model", scorer=asked, discovery="catalogue")
    )
    space.machine = replace(work.machine, capable=True)
    found = steps.discover(work)
    assert {f.scorer for f in found.features if f.source == "catalogue"} == {scorer}
    assert "55%" in found.notes[1] and warning in found.notes[2]


def test_a_model_that_names_nothing_gives_way_to_the_catalogue_and_the_notes_say_so(
    space, monkeypatch
):
    monkeypatch.setattr(scorers, "check_judge", lambda *_: 1.0)
    monkeypatch.setattr(Work, "context", lambda *_: 8_192)
    monkeypatch.setattr(Work, "complete", lambda *_: "I would rather not.")
    space.machine = replace(space.work().machine, capable=True)
    found = steps.discover(replace(space.work(), options=Options("mute-model")))
    assert "named no usable feature" in found.notes[-1]
    assert "language model" not in {feature.source for feature in found.features}


def test_the_real_judges_ratings_are_cached(space, monkeypatch):
    feature = replace(space.scored.features[-1], scorer="judge", model=space.options.model)
    responses = space.questionnaire.responses[:2]
    first = space.work().score([feature], responses).values
    monkeypatch.setattr(space.worker, "call", lambda *_, **__: pytest.fail("a model was called"))
    assert space.work().score([feature], responses[::-1]).values.tolist() == first[::-1].tolist()
    assert ((first > 1) & (first < 5)).all()
