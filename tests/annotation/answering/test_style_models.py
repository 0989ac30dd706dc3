"""The routes that need no tuning, from a study's side. The toy model writes."""

import time
import zipfile
from dataclasses import replace
from unittest import mock

import pytest

from annotation import Studio, users
from annotation.answering import previews, style_models
from annotation.labelling import people
from annotation.labelling.queues import Vote
from annotation.learning import feature_sets
from benchmarks.instruments.studies import store_click
from fast_core.data import Feedback, ask
from fast_core.errors import Cancelled, StudioError
from fast_core.tuning import style_model

PROMPT = ask("How do I make tea?")


@pytest.fixture
def trainable(toy_space, label, brief, monkeypatch):
    """A study in which Ada likes brevity, and whose style model takes six steps."""
    monkeypatch.setattr(style_model, "FEWEST_RESPONSES", 12)
    monkeypatch.setattr(style_model, "MOST_CHARACTERS", 0)
    monkeypatch.setattr(style_model, "EPOCHS", 1)
    monkeypatch.setattr(style_models, "STEPS_PER_SAVE", 2)
    label(toy_space, "Ada", 12, brief)
    return toy_space


def generate(space, name="Ada", route=None):
    return Studio.within(space).generate(name, PROMPT[-1].content, route)


def test_a_study_with_too_few_responses_says_so_and_answers_by_the_prompt(toy_space, label, brief):
    label(toy_space, "Ada", 12, brief)
    answer = generate(toy_space)
    assert answer.route == "steered"
    assert "very brief" in answer.how
    with pytest.raises(StudioError, match="fewer than"):
        Studio.within(toy_space).teach()


def test_somebody_with_no_clear_taste_gets_the_base_answer_until_they_move_a_slider(toy_space):
    person = people.join(toy_space.study, "Bo")
    presentation = toy_space.queues.screen(person).card.presentation
    store_click(toy_space.queues, person, Vote(presentation.id, presentation.turn, "tie"))
    answer = generate(toy_space, "Bo")
    assert (answer.route, answer.how[:14]) == ("base", "No clear taste")
    with pytest.raises(StudioError, match="move a slider"):
        Studio.within(toy_space).prompt("Bo", examples=False)

    lists = next(one for one in toy_space.caches.scored.features if one.measure == "lists")
    previews.set_sliders(toy_space.study, person, {lists.key: 1.0})
    assert "a bulleted list" in generate(toy_space, "Bo").how
    assert "a bulleted list" in Studio.within(toy_space).prompt("Bo")


def test_teaching_takes_up_where_it_stopped_and_then_gives_the_best_route(trainable, tmp_path):
    space = trainable
    style_model = style_models.wanted(space.study, space.caches.scored, space.options.model)

    def stop_after_a_checkpoint(progress):
        if style_model.steps_done():
            raise Cancelled("Cancelled.")

    with pytest.raises(Cancelled):
        Studio.within(space, stop_after_a_checkpoint).teach()
    assert generate(space).route == "steered"
    with pytest.raises(StudioError, match="no adapter yet"):
        generate(space, route="adapter")

    reports = []
    assert Studio.within(space, reports.append).teach().responses == 12
    assert min(report.done for report in reports if report.total) == 2
    assert list(style_model.folder.parent.iterdir()) == [style_model.folder]
    answer = generate(space)
    assert (answer.route, answer.model) == ("adapter", space.options.model)

    Studio.within(space).backup(str(tmp_path / "backup.zip"))
    backed_up = zipfile.ZipFile(tmp_path / "backup.zip").namelist()
    assert any(style_model.folder.name in name for name in backed_up)


def test_a_style_model_for_other_features_or_another_model_is_never_used(trainable, tmp_path):
    space = trainable
    Studio.within(space).teach()
    other = tmp_path / "other"
    other.symlink_to(space.options.model)
    with mock.patch.object(space, "options", replace(space.options, model=str(other))):
        assert generate(space).route == "steered"

    feature_sets.drop(space.study, "Emoji")
    answer = generate(space)
    assert answer.route == "steered"


def test_a_running_app_loads_the_model_and_teaches_nothing(trainable):
    with trainable.working_ahead():
        while trainable.jobs.active():
            time.sleep(0.05)
    assert trainable.study.rows("SELECT kind, state FROM jobs ORDER BY id") == [
        ("prepare", "done"),
        ("model", "done"),
    ]
    assert not trainable.caches.scored.candidates


def test_feedback_alone_makes_an_adapter_that_holds_none_of_its_words(toy_space, tmp_path):
    studio = Studio.within(toy_space)
    person, _ = users.find_or_create(toy_space.study, "u1")

    def shorten(numbers):
        for number in numbers:
            long = f"Zqx, boil the water first and then steep the leaves for {number} minutes. " * 5
            users.give(
                toy_space, person, Feedback.preferring("edit", PROMPT, f"Zqx {number}.", long)
            )

    shorten(range(10))
    users.give(toy_space, person, users.statement("I am from Zqx."))
    assert studio.tune("u1").out_of_date == ()
    assert "own statements" in generate(toy_space, "u1", "adapter").how
    studio.download("u1", tmp_path / "model", merged=True)
    texts = [(tmp_path / "model" / name).read_text() for name in ("README.md", "Modelfile")]
    assert "very brief" in texts[1]
    assert "Zqx" not in "".join(texts)
    shorten([10])
    assert "the labels have changed" in generate(toy_space, "u1", "adapter").how
