from dataclasses import replace

import pytest

from annotation import importing
from annotation.learning import methods, profiles, steps
from annotation.learning.backend import CachingBackend
from annotation.learning.person_fit import Fitted
from annotation.runtime.options import Options
from fast_core.data import Row, ask
from fast_core.scoring import judge_check
from fast_core.scoring.judge_check import JudgeCheck


def forbid_models(space, monkeypatch):
    monkeypatch.setattr(space.host.worker, "call", lambda *_: pytest.fail("a model was called"))


def discover_on_a_capable_machine(space, options):
    space.host.machine = replace(space.client().machine, capable=True)
    return steps.discover(space.study, space.caches, replace(space.client(), options=options))


def test_reopening_a_scored_study_calls_no_model(open_space, folder, monkeypatch):
    space = open_space(folder)
    forbid_models(space, monkeypatch)
    assert len(steps.score(space.study, space.caches, space.client()).scores) == 192


def test_the_real_judges_ratings_are_cached(space, monkeypatch):
    feature = replace(
        space.caches.scored.features[0], measure="", scorer="judge", model=space.options.model
    )
    responses = space.study.questionnaire.responses[:2]
    backend = CachingBackend(space.study, space.client())
    first, second = backend.score([feature], responses).values[:, 0]
    assert 1 < first < 5
    assert 1 < second < 5
    assert first != second
    forbid_models(space, monkeypatch)
    assert backend.score([feature], responses[::-1]).values[:, 0].tolist() == [second, first]


@pytest.mark.parametrize(
    ("asked", "used", "warning"), [(None, "embedding", "instead"), ("judge", "judge", "not trust")]
)
def test_a_judge_that_fails_its_check_is_never_used_in_silence(
    space, monkeypatch, asked, used, warning
):
    monkeypatch.setattr(judge_check, "check_judge", lambda *_: JudgeCheck(1.0, 0.55, 32))
    options = Options("judge-model", scorer=asked, discovery="catalogue")
    feature_set = discover_on_a_capable_machine(space, options)
    catalogued = [feature for feature in feature_set.features if feature.source == "catalogue"]
    assert {feature.scorer for feature in catalogued} == {used}
    assert "55%" in feature_set.notes[1]
    assert warning in feature_set.notes[2]


def test_a_model_that_proposes_nothing_leaves_the_counts_and_the_notes_say_so(space, monkeypatch):
    monkeypatch.setattr(CachingBackend, "complete", lambda *_: "I would much rather not do that.")
    options = Options("mute-model", methods.QUICK_EMBEDDER, "entailment")
    feature_set = discover_on_a_capable_machine(space, options)
    assert "mute-model made no usable proposal" in feature_set.notes[-1]
    sources = {feature.source for feature in feature_set.features}
    assert sources == {"built in", "embedding direction"}


def test_importing_a_pair_takes_away_no_feature_that_labels_rest_on(space, label):
    study = space.study
    ada = label(space, "Ada", 16)
    before = profiles.profile(study, Fitted.of(study, space.analyse(space.client()), ada))
    importing.add_rows(space, [Row(ask("Tea?"), ("Yes.", "No, thank you."))])
    after = profiles.profile(study, Fitted.of(study, space.analyse(space.client()), ada))

    weights = {weight.feature: weight.weight for weight in after.weights}
    assert len(before.weights) > 20
    assert [weights[old.feature] for old in before.weights] == pytest.approx(
        [old.weight for old in before.weights], abs=0.1
    )
    assert (after.labels, after.weights[0].feature) == (16, "Length")
