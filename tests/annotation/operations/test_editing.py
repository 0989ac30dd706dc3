"""Undoing imports, and editing and retiring questions."""

import os
import random

import pytest

from annotation import Studio, StudioError, editing, exporting, importing
from annotation.labelling.queues import Vote
from benchmarks.instruments.studies import store_click
from storage import labels, people, undoing
from storage.files import read_rows
from storage.study import STYLE_MODELS, faults


def tables(studio):
    return [studio.table(name).to_json() for name in ("labels", "questions")]


@pytest.fixture
def bring(jsonl):
    """bring(space, rows) imports them into an open study."""

    def import_rows(space, rows):
        reading = read_rows(jsonl(*rows))
        return importing.import_reading(space, reading, "rows", space.options).added

    return import_rows


def test_undoing_an_import_takes_the_style_models_that_were_trained_since(empty, bring):
    bring(empty, [{"prompt": "Tea?", "response_a": "Yes.", "response_b": "No."}])
    older, newer = (empty.study.folder / STYLE_MODELS / name for name in ("a_1", "a_2"))
    for folder in (older, newer):
        folder.mkdir(parents=True)
    os.utime(older, (0, 0))
    Studio.within(empty).undo_import(1)
    assert (older.exists(), newer.exists()) == (True, False)


def test_undoing_an_import_leaves_the_study_as_it_was(studio, pairs):
    studio.import_file(pairs(["chess", "judo"]))
    before = tables(studio)
    studio.import_file(pairs(["judo", "yoga"], ["Bo", "Cy"], choice="b", batch=2))
    after = tables(studio)

    going = studio.undo_import(2, preview=True)
    assert (going.questions, going.responses, going.people, going.labels) == (1, 2, 1, 4)
    assert tables(studio) == after
    assert studio.undo_import(2) == going
    assert tables(studio) == before
    with pytest.raises(StudioError, match=r"no import 2\. Its imports are 1"):
        studio.undo_import(2)
    assert studio.import_file(pairs(["yoga"])).added.number == 3


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_order_of_undoing_the_other_imports_remain(studio, pairs, seed):
    rng = random.Random(seed)
    topics = ["chess", "judo", "yoga", "darts", "golf"]
    files = {
        n: pairs([*rng.sample(topics, 2), f"number {n}"], rng.sample("ABC", 2)) for n in (1, 2, 3)
    }
    for rows in files.values():
        studio.import_file(rows)
    for number in rng.sample(list(files), 3):
        studio.undo_import(number)
        del files[number]
        expected = {(row["annotator"], row["prompt"]) for rows in files.values() for row in rows}
        labels = studio.table()[["annotator", "prompt"]].itertuples(index=False, name=None)
        assert sorted(labels) == sorted(expected)
        assert set(studio.table("questions")["prompt"]) == {prompt for _, prompt in expected}


def test_a_file_that_changes_nothing_is_not_listed(studio, pairs, jsonl):
    for _ in range(2):
        studio.import_file(jsonl(*pairs(["chess"])))
    assert [(one.number, one.source, one.labels) for one in studio.imports()] == [
        (1, "rows.jsonl", 2)
    ]


def test_undoing_loses_no_click_and_takes_no_click_on_what_went(empty, pairs, bring, label):
    bring(empty, pairs(["chess", "judo", "yoga"]))
    cy = label(empty, "Cy", 1)
    waiting = empty.queues.screen(cy).card.presentation
    removal = Studio.within(empty).undo_import(1)
    assert (removal.questions, removal.labels_set_aside, removal.people) == (3, 1, 2)
    with pytest.raises(StudioError, match="has left the study"):
        store_click(empty.queues, cy, Vote(waiting.id, waiting.turn, "tie"))
    [kept] = exporting.records(empty, empty.client(), "labels")
    assert (kept["annotator"], kept["import_undone"]) == ("Cy", True)
    assert exporting.records(empty, empty.client(), "preferences") == []
    assert faults(empty.study) == []

    bring(empty, pairs(["chess", "judo", "yoga"]))
    assert empty.queues.screen(cy).done == 1
    assert "import_undone" not in exporting.records(empty, empty.client(), "labels")[0]


def test_pairs_from_the_wrong_column_are_not_asked_after_an_undo(empty, pairs, bring, label):
    right = pairs(["chess", "judo", "yoga"], ["Ada"])
    bring(empty, [row | {"response_b": "gpt-4"} for row in right])
    cy = label(empty, "Cy", 2)
    Studio.within(empty).undo_import(1)
    bring(empty, right)
    assert {one.text for one in empty.study.questionnaire.responses} == {
        row[side] for row in right for side in ("response_a", "response_b")
    }
    assert empty.queues.screen(cy).done == 0
    label(empty, cy, 3)
    assert [card for card in empty.queues.history(cy) if "gpt-4" in card.responses] == []
    assert len(labels.choices(empty.study, empty.study.questionnaire, cy.id)) == 3
    exported = exporting.records(empty, empty.client(), "labels")
    assert [row.get("import_undone") for row in exported].count(True) == 2


def test_labels_on_an_undone_import_stay_aside_in_another_study(empty, pairs, bring, label, studio):
    bring(empty, pairs(["chess"]))
    label(empty, "Cy", 1)
    Studio.within(empty).undo_import(1)
    bring(empty, pairs(["judo"]))
    studio.import_file(exporting.records(empty, empty.client(), "labels"))
    assert studio.table()["import_undone"].eq(True).tolist() == [True, False, False]
    assert studio.table("questions")["id"].tolist() == ["judo"]


def test_a_second_batch_with_the_same_ids_changes_no_stored_text(studio, pairs):
    batches = [
        [row | {"id": at} for at, row in enumerate(pairs(topics, ["Ada"]), 1)]
        for topics in (["the Oban ferry", "the Oban bus"], ["the Mull ferry", "the Mull bus"])
    ]
    for rows in batches:
        assert studio.import_file(rows).added.questions == 2
    assert studio.table()[list(rows[0])].to_dict("records") == batches[0] + batches[1]


def test_built_in_questions_do_not_mix_with_a_researchers_own(empty, bring):
    importing.add_everyday(empty)
    first, second = (prompt[-1].content for prompt in empty.study.questionnaire.prompts[:2])
    own = {"response_a": "Light scatters.", "response_b": "Nobody knows."}
    bring(empty, [{"prompt": first} | own, {"prompt": f"{second}?"} | own])
    editing.edit(empty, editing.find(empty.study, f"{second}?").key, 0, second)
    questions = exporting.records(empty, empty.client(), "questions")
    assert questions == [
        {"annotator": None, "prompt": text, "choice": None} | own for text in (first, second)
    ]
    assert bring(empty, questions).number is None


def test_an_edit_keeps_the_labels_and_either_wording_finds_them(studio, pairs):
    studio.import_file(pairs(["chess", "judo"]))
    studio.edit_question("chess", "How do I begin at chess?")
    studio.edit_question("begin at", "Just play.", response=2)
    edited = studio.table().to_dict("records")
    assert (edited[0]["prompt"], edited[0]["response_b"]) == (
        "How do I begin at chess?",
        "Just play.",
    )
    for rows in (pairs(["chess", "judo"]), edited):
        assert studio.import_file(rows).added.labels == 0
        assert studio.table().to_dict("records") == edited


@pytest.mark.parametrize(
    ("question", "text", "response", "message"),
    [
        ("golf", "x", None, "No question has"),
        ("beginner", "x", None, "2 questions match"),
        ("chess", " ", None, "cannot be empty"),
        ("chess", "What should a beginner know about judo?", None, "Another question"),
        ("chess", "Try chess.", 1, "Another of its responses"),
        ("chess", "x", 3, "has 2 responses"),
        ("chess", "x", 0, "counted from 1"),
    ],
)
def test_a_bad_edit_changes_nothing(studio, pairs, question, text, response, message):
    studio.import_file(pairs(["chess", "judo"]))
    before = tables(studio)
    with pytest.raises(StudioError, match=message):
        studio.edit_question(question, text, response=response)
    assert tables(studio) == before


def test_a_retired_question_is_not_asked_or_counted_until_it_is_restored(counted, label):
    ada = label(counted, "Ada", 5)
    waiting = counted.queues.screen(ada).card
    labelled = counted.queues.history(ada)[0]
    keys = [
        editing.find(counted.study, card.prompt[-1].content).key for card in (waiting, labelled)
    ]

    def counts():
        fitted = len(counted.analyse(counted.client()).choices_of(ada.id))
        return fitted, counted.queues.screen(ada).done, len(counted.study.questionnaire.in_study)

    assert counts() == (5, 5, 48)
    for key in keys:
        editing.set_retired(counted, key, True)
    assert counts() == (4, 4, 46)
    assert counted.queues.screen(ada).card.prompt not in (waiting.prompt, labelled.prompt)
    for key in keys:
        editing.set_retired(counted, key, False)
    assert counts() == (5, 5, 48)


def test_the_last_question_cannot_be_retired(studio, pairs):
    studio.import_file(pairs(["chess", "judo"]))
    studio.retire_question("judo")
    assert studio.table()["question_retired"].eq(True).tolist() == [False, False, True, True]
    assert len(studio.table("preferences")) == 2
    with pytest.raises(StudioError, match="needs a question"):
        studio.retire_question("chess")


def test_an_imported_skip_takes_a_label_back(studio, pairs):
    studio.import_file(pairs(["chess"]))
    studio.import_file(pairs(["chess"], ["Bo"], choice="skip"))
    assert studio.table()["choice"].tolist() == ["a", "skip"]
    assert studio.table("preferences")["annotator"].tolist() == ["Ada"]


def test_an_export_and_an_import_give_the_same_weights(counted, open_space, label, brief, tmp_path):
    counted.study.change_settings(show="all")
    label(counted, "Ada", 12)
    bo = label(counted, "Bo", 12, brief)
    last = counted.queues.history(bo)[-1].presentation
    assert store_click(counted.queues, bo, Vote(last.id, last.turn, "skip")) == "saved"
    people.update(counted.study, label(counted, "Cy", 12).id, "excluded", True)
    retired = counted.queues.history(bo)[0].prompt[-1].content
    editing.set_retired(counted, editing.find(counted.study, retired).key, True)

    copy = open_space(tmp_path / "copy")
    for table in ("questions", "labels", "features"):
        file = tmp_path / f"{table}.csv"
        Studio.within(counted).export(str(file), table)
        importing.import_reading(copy, read_rows(file), file.name, copy.options)

    def weights(space):
        space.caches.analysis = None
        records = exporting.records(space, space.client(), "weights")
        return {(r["annotator"], r["feature"], r["excluded"]): r["weight"] for r in records}

    assert ("Cy", "Length", True) in weights(counted)
    assert weights(copy) == pytest.approx(weights(counted), abs=1e-6)
    assert undoing.imports(copy.study)[-1].features


def test_the_command_line_lists_previews_undoes_edits_and_retires(run, pairs, jsonl, tmp_path):
    study = ["--study", tmp_path / "s"]
    run("import", jsonl(*pairs(["chess", "judo"])), *study)
    assert "rows.jsonl" in run("imports", *study)
    assert "Chess?" in run("edit-question", "chess", "Chess?", *study)
    run("retire-question", "judo", *study)
    assert "Wrote 1 row of" in run("export", tmp_path / "q.csv", "--table", "questions", *study)
    run("retire-question", "judo", "--restore", *study)
    assert "would remove 4 labels, 2 people" in run("undo-import", 1, "--preview", *study)
    assert "removed 4 labels, 2 people" in run("undo-import", 1, *study)
    assert "Nothing has been imported" in run("imports", *study)
