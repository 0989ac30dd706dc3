import gzip
import json

import pytest

ROW = {
    "annotator": "Zoë",
    "prompt": "Tea?",
    "response_a": "Yes, gladly, with milk.",
    "response_b": "No.",
    "choice": "a",
}
BY_EMBEDDER = ("--scorer", "embedding", "--discovery", "catalogue")


@pytest.fixture
def study(tmp_path):
    """The flag that names a study which does not exist yet."""
    return "--study", tmp_path / "study"


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_broken_file_or_a_preview_leaves_no_study(run, jsonl, study, tmp_path):
    file = jsonl(ROW)
    assert "response_a" in run("import", file, "--preview", *study)
    file.write_text(file.read_text() + '{"prompt": "cut\n')
    assert "line 2" in run("import", file, *study, status=1).lower()
    assert "no study" in run("fit", *study, status=1)
    assert not (tmp_path / "study").exists()
    assert "1 labels" in run("import", file, "--skip-bad-rows", *study)


def test_bad_names_and_models_get_one_message_and_change_nothing(
    lent_worker, run, jsonl, study, tmp_path
):
    run("import", jsonl(ROW, ROW | {"annotator": "Idle", "choice": "skip"}), *study)
    before = (tmp_path / "study/study.duckdb").read_bytes()
    (tmp_path / "no-model").mkdir()
    for words, cause in [
        (("profile", "Zed"), "nobody called 'Zed'"),
        (("tune", "Idle"), "Idle has no labels"),
        (("predict", jsonl(ROW | {"annotator": "Zed"})), "nobody called 'Zed'"),
        (("export", tmp_path / "labels.docx"), "docx"),
        (("score", "--embedder", tmp_path / "no-model"), "Could not load or download"),
    ]:
        message = run(*words, *study, status=1).splitlines()[-1]
        assert message.startswith("fast-studio: ")
        assert cause in message
    assert (tmp_path / "study/study.duckdb").read_bytes() == before


def test_a_tiny_study_goes_through_every_command_that_reads_it(
    lent_worker, run, jsonl, study, toy_embedder, tmp_path
):
    run("import", jsonl(ROW, ROW | {"prompt": "Milk?"}), *study)
    assert "No prompt lacks" in run("write", *study)
    assert "Length" in run("discover", *study, *BY_EMBEDDER, "--embedder", toy_embedder)
    assert "4 responses scored" in run("score", *study)
    assert "paper fit" in run("fit", "--method", "paper", *study)
    assert "Too few choices" in run("profile", "zoë", *study)
    assert "the longer one wins" in run("evaluate", *study)
    known, newcomer = json_lines(run("predict", jsonl(ROW, ROW | {"annotator": "New"}), *study))
    assert (known["labels"], newcomer["labels"]) == (2, 0)
    assert newcomer["p_a"] <= 0.5 < known["p_a"]
    assert "Wrote" in run("report", tmp_path / "report.html", *study)


def test_import_fit_predict_and_evaluate_on_real_labels(
    lent_worker, run, jsonl, study, shared, tmp_path
):
    """Labels: MT-Bench human judgments (Zheng et al., 2023), CC BY 4.0."""
    with gzip.open(shared / "data/mtbench.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    groups = sorted({row["group"] for row in rows})[::2]  # Embedding them all would take minutes.
    held_out = groups[::4]
    rows = [row for row in rows if row["group"] in groups]
    train = [row for row in rows if row["group"] not in held_out]
    test = [row for row in rows if row["group"] in held_out and row["choice"] != "tie"]
    run("import", jsonl(*train), *study)
    run("fit", *study, *BY_EMBEDDER)
    run("export", tmp_path / "before.jsonl", *study)

    right = 0
    for row, prediction in zip(test, json_lines(run("predict", jsonl(*test), *study)), strict=True):
        right += (prediction["p_a"] > 0.5) == (row["choice"] == "a")
    assert right / len(test) >= 0.62
    run("export", tmp_path / "after.jsonl", *study)
    assert (tmp_path / "after.jsonl").read_bytes() == (tmp_path / "before.jsonl").read_bytes()

    accuracy = {}
    for result in json.loads(run("evaluate", "--json", *study))["results"]:
        if result["labels"] == 32:
            accuracy[result["method"]] = result["accuracy"]["value"]
    assert len(accuracy) == 6
    assert accuracy["FaRM (ours)"] >= max(0.62, accuracy["the paper's fit"])
