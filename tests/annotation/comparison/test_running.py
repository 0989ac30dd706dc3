import json
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np
import pytest

from annotation import Studio, importing
from annotation.comparison import results
from annotation.display.study_charts import figures
from annotation.labelling import people
from annotation.learning import built_in
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from fast_core.comparison.baselines import BASELINES
from fast_core.comparison.judging import Persona
from fast_core.comparison.plans import METHODS, PLANS
from fast_core.data import Row
from fast_core.errors import StudioError
from fast_core.scoring.measured import MEASURED
from storage import features
from storage.study import Study

PERSONAS = {
    "<b>Brief|</b>": Persona("Likes it short.", {"words": -1}),
    "Long": Persona("Likes it long.", {"words": 1}),
}


@pytest.fixture
def labelled(toy_space, monkeypatch):
    """Two people of opposite tastes, the toy models, and the smoke preset on fewer labels."""
    plan = replace(PLANS["smoke"], model_labels=(1,), test_labels=1, judge_checks=1)
    monkeypatch.setitem(PLANS, "smoke", plan)
    rows = []
    for question in toy_space.study.questionnaire.questions:
        for name, best in zip(PERSONAS, (min, max), strict=True):
            chosen = question.responses.index(best(question.responses, key=len))
            rows.append(Row(question.prompt, question.responses, name, "pick", chosen))
    importing.add_rows(toy_space, rows)
    return toy_space


def benchmark(space, **request):
    described = {name: asdict(one) for name, one in request.pop("personas", {}).items()}
    return Studio.within(space).benchmark(preset="smoke", personas=described, **request)


def test_every_method_runs_and_an_interrupted_run_resumes(labelled, monkeypatch):
    ran = []
    interrupt_at = "sft"
    real_run = ModelClient.run

    def run(client, task, report=None):
        if isinstance(task, tasks.RunMethod):
            if task.method == interrupt_at:
                raise KeyboardInterrupt
            ran.append(task.method)
        return real_run(client, task, report)

    monkeypatch.setattr(ModelClient, "run", run)
    with pytest.raises(KeyboardInterrupt):
        benchmark(labelled, personas=PERSONAS, people=("Long",))
    ran_first = set(ran)
    ran.clear()
    interrupt_at = None
    outcome = benchmark(labelled, personas=PERSONAS, people=("Long",))
    assert ran_first | set(ran) == METHODS.keys() - BASELINES.keys()
    assert not ran_first & set(ran)

    rows = {row.method: row for row in (*outcome.predictions, *outcome.generations.methods)}
    assert list(rows) == list(METHODS)
    for row in rows.values():
        assert row.cost.seconds > 0
        assert row.cost.gigabytes > 0
    smallest_first = ["zero-shot", "cpm", "farm", "sft", "rm-lora", "rm-whole", "ppo-rm"]
    sizes = [rows[method].cost.parameters for method in smallest_first]
    assert sizes == sorted(set(sizes))
    assert [referee.trusted for referee in outcome.generations.referees] == [True, False]
    assert rows["sft"].by_rule
    assert not rows["sft"].elo
    assert "too near chance" in results.markdown(outcome)
    assert "do not publish" in results.markdown(outcome)
    study = labelled.study
    assert results.latest(study) == outcome

    people.erase(study, labelled.jobs, labelled.queues.histories, study.person_named("Long"))
    assert results.latest(study) is None
    assert b"Likes it" not in (study.folder / "study.duckdb").read_bytes()


def choose_by_length(backend, model, requests, count, report):
    """Judge as each persona would: the longer answer for one, and the shorter for the other."""
    probabilities = []
    for request in requests:
        first, _, rest = request.partition("Answer 1:")[2].partition("Answer 2:")
        lead = len(first) - len(rest.partition("Which answer")[0])
        if "Likes it long" not in request:
            lead = -lead
        probabilities.append([lead > 0, lead < 0])
    return np.array(probabilities, dtype=float)


def test_a_judge_that_knows_the_people_gives_elo_and_the_cross_person_matrix(labelled, monkeypatch):
    monkeypatch.setattr(CachingBackend, "choose", choose_by_length)
    monkeypatch.setitem(PLANS, "smoke", replace(PLANS["smoke"], judge_checks=20))
    outcome = benchmark(labelled, personas=PERSONAS, methods=("rft-farm", "oracle"), judge="sage")
    generations = outcome.generations
    judge = generations.referees[1]
    assert (judge.name, judge.accuracy.value) == ("sage", 1)
    zero_shot, oracle, fast = generations.methods
    assert zero_shot.elo.value == 1000
    assert oracle.by_judge
    assert fast.by_judge
    # What wins for one person loses for the other.
    assert [sum(wins) for wins in generations.matrices[1].wins] == [1, 1]
    assert "\\<b\\>Brief\\|" in results.markdown(outcome)
    drawn = str([figure.to_dict() for figure in figures(outcome).values()])
    assert "&lt;b&gt;Brief" in drawn
    assert "<b>Brief" not in drawn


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
        benchmark(space, **change)


def test_the_command_writes_json_a_table_and_plots_for_a_built_in_study(lent_worker, run, tmp_path):
    folder = tmp_path / "study"
    out = tmp_path / "out"
    run("import", "builtin:nothing", "--study", folder, status=1)
    assert not folder.exists()
    with Studio(folder) as studio:
        assert studio.import_file("builtin:explain").added.labels == 800
    with closing(Study(folder)) as study:
        features.save(study, MEASURED, [])  # Counts alone, so that nothing need be embedded.

    flags = ["--preset", "quick", "--methods", "farm", "random", "--labels", 16, "--splits", 2]
    assert "FaRM (ours)" in run("benchmark", *flags, "--study", folder, "--out", out)
    ours, guessing = json.loads((out / "results.json").read_text())["sweep"]
    assert guessing["accuracy"]["value"] == 0.25 < ours["accuracy"]["low"]
    assert list(ours["by_person"]) == list(built_in.personas("explain"))
    assert "model-labelled" in (out / "results.md").read_text()
    assert "Plotly.newPlot" in (out / "results.html").read_text()
