"""The feature editor's commands, with the app down and up."""

import json

import pytest

from annotation import Studio
from fast_core.scoring.measured import MEASURED


@pytest.fixture(params=["down", "up"])
def study(request, counted, no_work_ahead, lent_worker, serve):
    if request.param == "up":
        serve(counted)
    else:
        counted.close()
    return "--study", counted.study.folder


def test_add_rename_drop_restore_and_undo(run, study):
    at_first = run("features", *study).splitlines()[1:]
    food = ["Food", "--low", "no food", "--high", "about food"]
    food += ["--low-example", "Noon.", "--high-example", "Soup.", "--high-example", "Tea."]
    assert "Added Food. Feature set 2" in run("add-feature", *food, *study)
    assert "Renamed Food to Meals." in run("edit-feature", "food", "--name", "Meals", *study)
    assert "Dropped Meals." in run("drop-feature", "Meals", *study)
    assert "Meals" not in run("features", *study)
    run("drop-feature", "Meals", "--restore", *study)
    with Studio(study[1]) as studio:
        meals = studio.features().features[-1]
    assert (meals.name, meals.low, meals.high_examples) == ("Meals", "no food", ("Soup.", "Tea."))
    assert "Undone: Brought back Meals." in run("undo-features", *study)
    run("undo-features", "--to", 1, *study)
    assert run("features", *study).splitlines()[1:] == at_first
    history = run("features", "--history", *study).splitlines()
    assert history[4].split() == ["4", str(len(MEASURED)), "Dropped", "Meals."]

    for words, cause in [
        (("drop-feature", "Lenght"), "Try one of: 'Length'"),
        (("drop-feature", "Length", "--restore"), "no dropped feature called 'Length'"),
        (("edit-feature", "Length", "--name", "lists"), "already a feature called 'Lists'"),
        (("edit-feature", "Length", "--name", " "), "needs a name"),
        (("undo-features", "--to", 0), "from 1 to 6"),
    ]:
        assert cause in run(*words, *study, status=1)
    assert run("features", "--history", *study).splitlines() == history


def test_a_file_cannot_swap_a_counted_features_ends(run, counted, jsonl, tmp_path):
    counted.close()
    study = "--study", counted.study.folder
    run("export", tmp_path / "features.json", "--table", "features", *study)
    length, *others = json.loads((tmp_path / "features.json").read_text())
    swapped = length | {"low": length["high"], "high": length["low"]}
    assert "'Length' are swapped" in run("import", jsonl(swapped, *others), *study, status=1)
    run("import", jsonl(length), *study)
    assert "Undone: Imported from rows.jsonl." in run("undo-features", *study)
    assert "Lists" in run("features", *study)
