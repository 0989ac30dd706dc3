"""A researcher's own columns come back in exports, on the right question, response or label."""

import pytest

from annotation import Studio, exporting
from storage import erasing, people

MODELS = {"model_a": "wordy-7b", "model_b": "terse-1b"}


def test_ids_models_and_other_columns_come_back(studio, pairs):
    rows = pairs(["chess"], category="games", **MODELS)
    rows[0]["batch"], rows[1]["batch"] = 7, 8
    studio.import_file(rows)
    assert studio.table()[list(rows[0])].to_dict("records") == rows

    [question] = studio.table("questions").to_dict("records")
    assert question.items() >= ({"id": "chess", "category": "games"} | MODELS).items()
    assert "batch" not in question


def test_a_model_follows_its_response_to_the_other_side(studio, pairs):
    [ada] = pairs(["chess"], ["Ada"], **MODELS)
    texts = {"response_a": ada["response_b"], "response_b": ada["response_a"]}
    studio.import_file([ada, {"annotator": "Bo", "prompt": ada["prompt"], "choice": "b"} | texts])
    assert studio.table()["model_a"].tolist() == ["wordy-7b", "terse-1b"]


def test_a_label_given_in_the_app_joins_and_its_annotator_sees_nothing_kept(
    studio, pairs, open_space, label, tmp_path
):
    studio.import_file(pairs(["chess"], ["Ada"], mood="tired", category="games", **MODELS))
    studio.close()
    space = open_space(tmp_path / "studio")
    cy = people.add(space.study, "Cy")
    shown = repr(space.queues.screen(cy))
    assert "chess" in shown
    assert not any(value in shown for value in ("wordy", "terse", "games", "tired"))

    label(space, cy, 1)
    _, ours = exporting.records(space, space.client(), "labels")
    assert (ours["id"], ours["category"], ours.get("mood")) == ("chess", "games", None)
    assert ours[f"model_{ours['choice']}"] == "wordy-7b"


def test_a_persons_columns_are_erased_with_them(studio, pairs, open_space, tmp_path):
    studio.import_file(pairs(["chess"], ["Ada"], town="Zaltbommel") + pairs(["chess"], ["Bo"]))
    studio.close()
    space = open_space(tmp_path / "studio")
    assert "Zaltbommel" in repr(space.study.rows("FROM import_labels"))
    erasing.erase(space.study, space.study.person_named("Ada").id)
    for (table,) in space.study.rows("SELECT table_name FROM duckdb_tables()"):
        assert "Zaltbommel" not in repr(space.study.rows(f"FROM {table}")), table


@pytest.mark.parametrize(
    ("theirs", "choice"), [({"score_a": 2, "score_b": 9}, "b"), ({"preference_strength": -3}, "a")]
)
def test_scores_and_strengths_are_kept(studio, pairs, theirs, choice):
    [row] = pairs(["chess"], ["Ada"], **theirs)
    del row["choice"]
    studio.import_file([row])
    [label] = studio.table().to_dict("records")
    named = {name.removeprefix("kept."): value for name, value in label.items()}
    assert named == row | {"choice": choice}


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet", "xlsx"])
def test_kept_columns_outlive_an_export_and_an_import(studio, pairs, tmp_path, extension):
    rows = pairs(["chess", "judo"], note="=1+1", seconds="slow", rater_candidates="x", **MODELS)
    studio.import_file(rows)
    studio.export(tmp_path / f"labels.{extension}")
    with Studio(tmp_path / "copy") as copy:
        copy.import_file(tmp_path / f"labels.{extension}")
        assert copy.table().to_dict("records") == studio.table().to_dict("records")


def test_a_later_file_adds_its_columns_and_no_label(studio, pairs):
    studio.import_file(pairs(["chess"]))
    assert studio.import_file(pairs(["chess"], **MODELS)).added.labels == 0
    assert studio.table()["model_b"].tolist() == ["terse-1b"] * 2
    studio.undo_import(2)
    assert "model_b" not in studio.table()
    assert len(studio.table()) == 2
