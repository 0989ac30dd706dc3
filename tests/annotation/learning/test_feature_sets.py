from dataclasses import replace

import numpy as np
import pytest

from annotation import Studio
from annotation.learning import feature_sets, profiles, steps
from annotation.learning.feature_sets import Wording
from annotation.runtime import options
from annotation.runtime.options import Options
from fast_core.errors import StudioError
from fast_core.features import SCORER_VERSIONS, Feature
from fast_core.scoring.scorers import MODEL_SCORERS
from storage import features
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
    Studio.within(space).profile("Ada")
    [old] = history(study, person.id)
    before = score_count(study)
    assert profiles.what_changed(study, old) == []

    feature_sets.edit(study, client, "Length", Wording("Size", "How big?", "small", "big"))
    feature_sets.drop(study, "Lists")
    assert Studio.within(space).profile("Ada").weights[0].feature == "Size"
    assert score_count(study) == before

    feature_sets.add(study, space.client(), FOOD)
    scored = steps.score(study, space.caches, client)
    written = {(answer.prompt, answer.text) for answer in scored.candidates}
    assert score_count(study) == before + len(scored.scores) + len(written)
    assert scored.feature_set.version == 4
    assert scored.features[-1].origin == "researcher"

    assert {"Size", "Lists"} <= {weight.feature for weight in profiles.saved_weights(study, old)}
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
        (Wording("New", "", "a", "b", ("one",), ("one",)), "different examples"),
        (Wording("Caf\udce9", "", "a", "b"), "not UTF-8"),
    ],
)
def test_a_badly_worded_feature_is_refused(counted, wording, cause):
    with pytest.raises(StudioError, match=cause):
        feature_sets.add(counted.study, counted.client(), wording)


def by_name(space):
    return {feature.name: feature for feature in features.load(space.study).features}


def edit(space, feature, **changes):
    return Studio.within(space).edit_feature(feature, **changes)


def discover(space):
    return Studio.within(space).discover(second_round=False)


def from_the_catalogue(space):
    return next(feature for feature in by_name(space).values() if feature.source == "catalogue")


def test_a_counted_features_ends_cannot_be_swapped_even_in_other_words(space):
    length = by_name(space)["Length"]
    for low, high in [(length.high, length.low), ("Long", "short")]:
        with pytest.raises(StudioError, match="cannot change places"):
            edit(space, "Length", low=low, high=high)
    assert by_name(space)["Length"] == length
    reworded = edit(space, "Length", low="short", high="long")
    assert "“long” is the end that was “long and thorough”" in reworded.notes[0]


def test_ends_that_were_stored_swapped_can_be_put_right(counted):
    length, *others = features.load(counted.study).features
    features.save(counted.study, [replace(length, low=length.high, high=length.low), *others], [])
    edit(counted, "Length", low=length.low, high=length.high)
    assert by_name(counted)["Length"] == length


@pytest.mark.parametrize("parts", [[""], ["_examples"], ["", "_examples"]])
def test_swapping_the_ends_or_the_examples_turns_the_whole_feature_round(space, label, parts):
    def swap(feature):
        changes = {}
        for part in parts:
            changes[f"low{part}"] = getattr(feature, f"high{part}")
            changes[f"high{part}"] = getattr(feature, f"low{part}")
        return edit(space, feature.name, **changes).features[column]

    def liking(name):
        weights = Studio.within(space).profile("Ada").weights
        return next(weight for weight in weights if weight.feature == name)

    old = from_the_catalogue(space)
    scored = space.caches.scored
    column = scored.features.index(old)
    texts = [response.text for response in scored.questionnaire.responses]
    label(space, "Ada", 30, dict(zip(texts, scored.scores[:, column], strict=True)).get)
    assert liking(old.name).prefers == old.high

    new = swap(old)
    assert new.name == f"{old.name} (reversed)"
    assert liking(new.name).prefers == old.high == new.low
    assert liking(new.name).weight < 0
    assert np.allclose(space.caches.scored.scores[:, column], -scored.scores[:, column], atol=1e-5)
    again = swap(new)
    assert (again.name, again.key) == (old.name, old.key)


def test_a_judge_is_not_asked_the_old_question_about_swapped_ends(counted):
    judged = Feature("Warmth", "How warm is it?", "cold", "warm", scorer="judge", model="judge")
    features.save(counted.study, [judged], [])
    [swapped] = edit(counted, "Warmth", name="Chill", low="warm", high="cold").features
    assert (swapped.name, swapped.question) == ("Chill", "Is the answer cold?")


def test_discovering_afresh_keeps_every_edit_however_often_it_runs(space):
    described = from_the_catalogue(space)
    edit(space, "Length", name="Size")
    edit(space, described.name, name="Mine", high_examples=("Hello there.",))
    feature_sets.drop(space.study, "Lists")
    feature_sets.add(space.study, space.client(), FOOD)
    edited = by_name(space)
    for _ in range(2):
        discover(space)
        assert by_name(space) == edited
        features.save(space.study, list(edited.values())[::-1], ["Discovered."], responses=192)

    feature_sets.go_back(space.study, 1)
    assert discover(space).features == features.load(space.study, 1).features


def test_an_edit_made_while_discovery_runs_is_kept(space, monkeypatch):
    real = steps.first_round.discover

    def interrupted(*arguments):
        feature_sets.add(space.study, space.client(), FOOD)
        return real(*arguments)

    monkeypatch.setattr(steps.first_round, "discover", interrupted)
    discover(space)
    assert "Food" in by_name(space)


def test_undo_walks_back_through_every_kind_of_change(counted):
    study = counted.study
    changes = [
        lambda: feature_sets.drop(study, "lists"),
        lambda: edit(counted, "Length", name="Size"),
        lambda: feature_sets.add(study, counted.client(), FOOD),
        lambda: feature_sets.bring_back(study, "Lists"),
        lambda: feature_sets.go_back(study, 2),
    ]
    states = []
    for change in changes:
        states.append(features.load(study).features)
        assert change().features != states[-1]
    assert edit(counted, "Length", name="Length").version == 6
    for state in reversed(states):
        assert feature_sets.undo(study).features == state
    with pytest.raises(StudioError, match="no change"):
        feature_sets.undo(study)


def test_a_set_that_the_study_has_outgrown_stays_once_it_is_restored(counted):
    study = counted.study
    all_counts = features.load(study).features
    early = features.save(study, all_counts[:2], ["Discovered on a few."], responses=4)
    features.save(study, all_counts, ["Discovered on all."], responses=192)
    feature_sets.undo(study)
    assert steps.score(study, counted.caches, counted.client()).features == early.features


def test_a_reworded_feature_keeps_a_scorer_that_is_not_the_default(counted, monkeypatch):
    monkeypatch.setitem(MODEL_SCORERS, "other", replace(MODEL_SCORERS["entailment"], model=""))
    monkeypatch.setitem(SCORER_VERSIONS, "other", 1)
    monkeypatch.setattr(options, "SCORERS", [*options.SCORERS, "other"])
    added = Feature("Wet", "Is it wet?", "dry", "wet", scorer="other")
    features.save(counted.study, [*features.load(counted.study).features, added], [])
    counted.options = Options()
    assert edit(counted, "Wet", high="about water").features[-1].scorer == "other"
