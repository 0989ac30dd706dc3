"""Tastes in content, from import to prompt."""

import time
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from annotation import Studio, StudioError, importing, users
from annotation.learning import built_in, private_features, steps
from annotation.runtime import tasks
from annotation.runtime.options import Options
from fast_core.data import Feedback, Question, Row, ask
from fast_core.errors import Cancelled
from fast_core.models.engine import Server
from storage import features, feedback

# Model-written.
ANIMALS = ["Feed the goats", "Walk a dog", "Ride a horse", "Watch the owls", "Groom the cat"]
MUSIC = ["Play the piano", "Hear a choir", "Learn the drums", "Sing a ballad", "Tune a guitar"]
TIMES = ["at dawn", "after lunch", "on Sunday"]


def questions():
    return [
        {
            "prompt": f"What shall I do {time}? Idea {number}.",
            "responses": [f"{animal} {time}.", f"{music} {time}."],
            "tags": [["animals"], ["music", "indoors"] if number % 2 else ["music"]],
        }
        for time in TIMES
        for number, (animal, music) in enumerate(zip(ANIMALS, MUSIC, strict=True))
    ]


def picks(name, index):
    return [
        {"prompt": one["prompt"], "responses": one["responses"], "annotator": name}
        | {"chosen_index": index}
        for one in questions()
    ]


def test_a_feature_added_in_words_is_scored_by_those_words(lent_worker, tmp_path):
    with Studio(tmp_path / "study", discovery="catalogue") as studio:
        studio.import_file(picks("Ada", 0))
        added = studio.add_feature("Tuneful", low="about animals", high="about music")
        scores = studio.table("scores")
    assert added.features[-1].scorer == "entailment"
    is_music = scores["response"].str.startswith(tuple(MUSIC))
    assert roc_auc_score(is_music, scores["score: Tuneful"]) > 0.95


def test_a_topic_in_one_persons_edits_is_found_behind_the_app_and_is_theirs_alone(
    counted, faulty, serve, no_work_ahead
):
    """A mock proposes. The real embedder chooses what it is shown, and real entailment tests it."""
    faulty.reader = lambda text: "cooking, animals" if "goats" in text or "dog" in text else "sport"
    counted.options = Options(server=Server(faulty.url, "sage"))
    serve(counted)
    ada, _ = users.find_or_create(counted.study, "Ada")
    for one in questions()[:10]:
        animal, music = one["responses"]
        last, _ = users.give(
            counted, ada, Feedback.preferring("edit", ask(one["prompt"]), animal, music)
        )
    deadline = time.monotonic() + 120
    while private_features.is_behind(counted.fitted(ada).feedback, counted.options):
        assert time.monotonic() < deadline, counted.feedback_queue.failure
        time.sleep(0.2)

    studio = Studio.within(counted)
    [liking] = studio.profile("Ada").likes
    assert (liking.prefers, liking.agreed) == ("one that is about animals", 10)
    assert "about animals" in studio.prompt("Ada")
    assert "Animals" not in {feature.name for feature in studio.features().features}
    feedback.remove(counted.study, ada.id, last)  # The feature may have come from that very text.
    assert counted.study.rows("FROM private_features") == []


@pytest.fixture
def studio(lent_worker, toy, toy_embedder, tmp_path):
    with Studio(tmp_path / "study", model=toy, embedder=toy_embedder, scorer="embedding") as opened:
        yield opened


def test_a_column_of_tags_gives_features_that_are_scored_as_the_file_says(studio):
    number = studio.import_file(questions()).added.number
    assert "Animals" not in {feature.name for feature in studio.features().features}
    added = studio.add_column_features("tags").features[-3:]
    assert [feature.name for feature in added] == ["Animals", "Indoors", "Music"]
    scores = studio.table("scores")
    assert (
        (scores["score: Animals"] > 0) == scores["response"].str.startswith(tuple(ANIMALS))
    ).all()
    assert "Indoors" in {feature.name for feature in studio.discover().features}
    with pytest.raises(StudioError, match="No import has a column called 'mood'"):
        studio.add_column_features("mood")

    studio.undo_import(number)
    assert "Animals" not in {f.name for one in studio.feature_history() for f in one.features}


def test_a_pair_of_score_columns_gives_one_feature(studio):
    studio.import_file(
        [
            {"prompt": one["prompt"], "response_a": one["responses"][0], "annotator": "Ada"}
            | {"response_b": one["responses"][1], "choice": "a", "price_a": n, "price_b": "2.5"}
            for n, one in enumerate(questions())
        ]
    )
    assert studio.add_column_features("price").features[-1].name == "Price"
    prices = studio.table("scores").set_index("response")["score: Price"]
    assert prices[[one["responses"][0] for one in questions()]].is_monotonic_increasing
    assert prices.nunique() == 16


def test_the_counts_serve_until_discovery_has_finished_even_after_a_restart(
    open_space, toy, toy_embedder, tmp_path, monkeypatch
):
    space = open_space(tmp_path / "study", Options(toy, toy_embedder))
    importing.add_everyday(space)
    with monkeypatch.context() as patch:
        patch.setattr(space.host.worker, "call", None)  # No model may be asked.
        steps.count_first(space.study, space.caches, space.client())
    assert {one.scorer for one in space.caches.ready().scored.features} == {"measured"}

    def stop(*arguments, **keywords):
        raise Cancelled("Stopped.")

    with monkeypatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(space.host.worker, "call", stop)
        space.analyse(space.client())
    assert features.load(space.study).notes == (steps.COUNTS_FIRST,)
    assert any(one.is_content for one in space.analyse(space.client()).scored.features)


@pytest.mark.parametrize("name", built_in.UNLABELLED)
def test_a_built_in_questionnaires_shipped_scores_are_the_scorers_own(name, empty):
    rows = built_in.unlabelled_rows(name)
    shipped = built_in.shipped_for([Question(row.prompt, row.responses) for row in rows])
    fresh = empty.client().run(tasks.Judge(shipped.features[:2], shipped.responses[-3:])).values
    assert fresh == pytest.approx(shipped.scores[-3:, :2], abs=0.05)


def test_a_taste_with_no_name_is_said_to_have_none_and_the_second_round_names_it(
    empty, monkeypatch
):
    study = empty.study
    animals, music = (
        [f"{deed} {time}." for deed in kind for time in TIMES] for kind in (ANIMALS, MUSIC)
    )
    rows = [
        Row(ask(f"Idea {a}, {b}?"), (animals[a], music[b]), "Ada", "pick", 0)
        for a, b in np.random.default_rng(0).permutation([*combinations(range(15), 2)])[:40]
    ]
    importing.add_rows(empty, rows)
    found = Studio.within(empty).discover(second_round=False).features
    features.save(study, [one for one in found if not one.named], ["Only the patterns."])
    profile = Studio.within(empty).profile("Ada")
    assert (profile.verdict, profile.likes) == (
        "The picks follow a taste that no feature names.",
        (),
    )
    assert len(profile.typical_picks) == 3
    assert set(profile.typical_picks) <= set(animals)

    reply = "This text is about Sundays.\nThis text is about animals."
    monkeypatch.setattr("annotation.learning.backend.CachingBackend.complete", lambda *_: reply)
    empty.options = replace(empty.options, scorer="entailment")
    added = [one for one in Studio.within(empty).discover(second_round=True).features if one.named]
    assert [(one.name, one.from_labels) for one in added] == [("Animals", True)]
    assert Studio.within(empty).evaluate().second_round
    assert Studio.within(empty).profile("Ada").likes[0].feature == "Animals"
