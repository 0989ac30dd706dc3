import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from annotation import Studio, cli
from annotation.benchmark import results, running, tables
from annotation.labelling import built_in, people
from annotation.operations import transfer
from annotation.pages.charts.benchmark_charts import figures
from annotation.workspace import Work
from fast_core.data import Row
from fast_core.errors import StudioError
from fast_core.evaluation.comparison.personas import Persona
from fast_core.evaluation.comparison.plans import METHODS, PLANS
from fast_core.scoring.measured import MEASURED
from storage import features
from storage.study import Study

NOTHING = running.Request("smoke", (), (), None, (), None, {})
TASTES = {
    "<b>Brief|</b>": Persona("Likes it short.", {"words": -1}),
    "Long": Persona("Likes it long.", {"words": 1}),
}


@pytest.fixture
def labelled(space, toy, monkeypatch):
    """Two people of opposite tastes, a toy model, and the smoke preset on fewer labels."""
    monkeypatch.setitem(
        PLANS, "smoke", replace(PLANS["smoke"], model_labels=(1,), test_labels=1, judge_checks=1)
    )
    rows = [
        Row(q.prompt, q.responses, name, "pick", q.responses.index(best(q.responses, key=len)))
        for q in space.questionnaire.questions
        for name, best in zip(TASTES, (min, max), strict=True)
    ]
    transfer.add_rows(space, rows)
    space.options = replace(space.options, model=toy)
    return space


def test_every_method_runs_and_an_interrupted_run_resumes(labelled, monkeypatch):
    ran, real = [], Work.call

    def call(work, task, *arguments, **more):
        if task == "run_method":
            if arguments[0] == "sft" and "stopped" not in ran:
                ran.append("stopped")
                raise KeyboardInterrupt
            ran.append(arguments[0])
        return real(work, task, *arguments, **more)

    monkeypatch.setattr(Work, "call", call)
    request = replace(NOTHING, personas=TASTES, people=("Long",))
    with pytest.raises(KeyboardInterrupt):
        running.run(labelled.work(), request)
    found = running.run(labelled.work(), request)
    before, after = ran[: ran.index("stopped")], ran[ran.index("stopped") + 1 :]
    assert set(before) | set(after) == set(METHODS) and not set(before) & set(after)

    rows = {row.method: row for row in (*found.predictions, *found.generations.methods)}
    assert list(rows) == list(METHODS) and all(
        row.cost.seconds > 0 and row.cost.gigabytes > 0 for row in rows.values()
    )
    sizes = [
        rows[name].cost.parameters
        for name in ("zero-shot", "cpm", "farm", "sft", "rm-lora", "rm-whole", "ppo-rm")
    ]
    assert sizes == sorted(set(sizes))
    assert [referee.trusted for referee in found.generations.referees] == [True, False]
    assert rows["sft"].by_rule and not rows["sft"].elo
    assert "too near chance" in tables.markdown(found) and "do not publish" in tables.markdown(
        found
    )
    assert results.latest(labelled) == found

    people.erase(labelled, people.find(labelled, "Long"))
    assert results.latest(labelled) is None
    assert b"Likes it" not in (labelled.study.folder / "study.duckdb").read_bytes()


def test_a_judge_that_knows_the_people_gives_elo_and_the_cross_person_matrix(labelled, monkeypatch):
    def choose(work, model, requests, count, report):
        parts = [text.partition("Answer 1:")[2].partition("Answer 2:") for text in requests]
        longer = np.array(
            [len(first) - len(rest.partition("Which answer")[0]) for first, _, rest in parts]
        )
        signs = np.array([1 if "Likes it long" in text else -1 for text in requests])
        return np.stack([longer * signs > 0, longer * signs < 0], axis=1).astype(float)

    monkeypatch.setattr(Work, "choose", choose)
    monkeypatch.setitem(PLANS, "smoke", replace(PLANS["smoke"], judge_checks=20))
    found = running.run(
        labelled.work(),
        replace(NOTHING, personas=TASTES, methods=("rft-farm", "oracle"), judge="sage"),
    )
    generations = found.generations
    assert (generations.referees[1].name, generations.referees[1].accuracy.value) == ("sage", 1)
    assert generations.methods[0].elo.value == 1000 and all(
        row.by_judge for row in generations.methods[1:]
    )
    assert [sum(row) for row in generations.matrices[1].wins] == [
        1,
        1,
    ]  # What wins for one loses for the other.
    assert "\\<b\\>Brief\\|" in tables.markdown(found)
    assert all("<b>Brief" not in str(figure.to_dict()) for figure in figures(found).values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": ("ppo",)}, "no method called 'ppo'"),
        ({"labels": (0,)}, "1 or more"),
        ({"people": ("Nobody",)}, "nobody called"),
        ({"methods": ("farm",)}, "too few labels"),
        ({"methods": ("sft",)}, "Nobody picked"),
    ],
)
def test_what_cannot_be_benchmarked_is_refused(space, change, message):
    with pytest.raises(StudioError, match=message):
        running.run(space.work(), replace(NOTHING, **change))


def test_the_command_writes_json_a_table_and_plots_for_a_built_in_study(tmp_path, capsys):
    study, out = tmp_path / "study", tmp_path / "out"
    assert (
        cli.main(["import", "builtin:nothing", "--study", str(study)]) == 1 and not study.exists()
    )
    with closing(Studio(study)) as studio:
        assert studio.import_file("builtin:explain").added.labels == 800
    with closing(Study(study)) as opened:
        features.save(opened, MEASURED, [])  # Counts alone, so that nothing need be embedded.
    words = f"benchmark --preset quick --methods farm random --labels 16 --splits 2 --study {study} --out {out}"
    assert cli.main(words.split()) == 0
    ours, guessing = json.loads((out / "results.json").read_text())["sweep"]
    assert guessing["accuracy"]["value"] == 0.25 < ours["accuracy"]["low"]
    assert list(ours["by_person"]) == list(built_in.personas("explain"))
    assert (
        "model-labelled" in (out / "results.md").read_text()
        and "Plotly.newPlot" in (out / "results.html").read_text()
    )
    assert "FaRM (ours)" in capsys.readouterr().out
