import json
from dataclasses import replace

import numpy as np
import pytest

from annotation import Studio, editing, importing
from annotation.labelling import people
from annotation.learning import feature_sets, fingerprints
from fast_core.data import Row, ask
from fast_core.errors import StudioError
from fast_core.scoring.measured import MEASURED
from storage import features
from storage.files import read_rows, row_record


@pytest.fixture
def camps(run_of):
    """Four people who like lists and four who like prose. One model writes each kind."""
    records = []
    for number in range(8):
        liked, other = ("list", "prose") if number % 2 else ("prose", "list")
        for row in run_of(f"{liked} {number}", "structure", liked, 20):
            records.append(row_record(row) | {"model_a": f"{liked}er", "model_b": f"{other}er"})
    return records


@pytest.fixture
def study_of(open_space, jsonl, tmp_path):
    def build(name, records):
        space = open_space(tmp_path / name)
        importing.add_rows(space, read_rows(jsonl(*records)).rows, source="camps")
        features.save(space.study, MEASURED, [])
        return space

    return build


def test_the_population_is_the_same_in_the_terminal_as_json_and_as_tables(study_of, camps, run):
    space = study_of("study", camps)
    space.close()
    folder = space.study.folder
    found = json.loads(run("population", "--json", "--study", folder))
    assert {
        group["likes"]: {name.split()[0] for name in group["people"]} for group in found["groups"]
    } == {
        "a bulleted list": {"list"},
        "flowing prose with no list": {"prose"},
    }
    assert found["features"][0]["feature"] == "Lists"
    assert (
        found["personal"]["verdict"] == "Personal profiles predict better than one for everybody."
    )
    [lister] = [rate for rate in found["models"] if rate["model"] == "lister"]
    assert lister["win_rate"]["value"] == 0.5
    assert lister["by_person"]["list 1"]["win_rate"]["value"] == 1

    printed = run("population", "--study", folder)
    for words in ("a bulleted list", "shuffled", "lister", found["fingerprint"]):
        assert words in printed
    with Studio(folder) as studio:
        sizes = {"groups": 8, "personal": 2, "models": 18, "predictions": 160}
        tables = {name: studio.table(name) for name in [*sizes, "population"]}
    assert {name: len(tables[name]) for name in sizes} == sizes
    assert {line for table in tables.values() for line in table.fingerprint} == {
        found["fingerprint"]
    }
    assert tables["population"].spread[0] == found["features"][0]["spread"]["value"]
    predictions = tables["predictions"]
    assert (predictions.p_picked > 0.5).mean() == pytest.approx(
        found["personal"]["named"]["personal"]["value"]
    )


def test_the_same_file_and_seed_give_the_same_findings_in_another_study(study_of, camps):
    one, other = (study_of(name, camps) for name in ("one", "other"))
    assert Studio.within(one).population() == Studio.within(other).population()


def test_a_fingerprint_names_what_has_changed_and_nothing_else(study_of, camps):
    space = study_of("study", camps)
    study = space.study

    def after(change):
        before = space.analyse(space.client()).fingerprint
        change()
        return fingerprints.what_changed(before, space.analyse(space.client()).fingerprint)

    somebody = study.person_named("list 1")
    question = study.questionnaire.question_ids[0]
    changes = {
        "labels": lambda: people.set_excluded(study, somebody, True),
        "texts": lambda: editing.edit(space, question, 1, "Reworded."),
        "features": lambda: feature_sets.drop(study, "Emoji"),
        "models": lambda: study.change_settings(fit="paper"),
        "seed": lambda: study.change_settings(seed=3),
    }
    for part, change in changes.items():
        assert after(change) == [fingerprints.CHANGES[part]]
    assert after(lambda: study.change_settings(title="Another")) == []
    assert after(lambda: people.join(study, "Nobody yet")) == []


def test_a_study_with_no_labels_has_no_population(counted):
    with pytest.raises(StudioError, match="Nobody who counts"):
        Studio.within(counted).population()


def test_one_row_of_a_hundred_responses_leaves_every_figure_finite(counted, run_of):
    texts = tuple(" ".join(["Word"] * size) + "." for size in range(1, 101))
    wide = Row(ask("Say something."), texts, "Ada", "pick", 99)
    rows = [wide, replace(wide, annotator="Bo", chosen_index=0)]
    rows += run_of("Ada", "length", "long", 12) + run_of("Bo", "length", "short", 12)
    importing.add_rows(counted, rows)
    profile = Studio.within(counted).profile("Ada")
    assert np.isfinite([(one.weight, one.low, one.high) for one in profile.weights]).all()
    assert profile.weights[0].prefers == "long and thorough"
    assert np.isfinite(Studio.within(counted).population().personal.named.log_loss.value)
