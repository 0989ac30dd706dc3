import gzip
import io
import json
import re

import pytest

from annotation.cli.main import main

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
    assert "1 label." in run("import", file, "--skip-bad-rows", *study)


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
    report = tmp_path / "report.html"
    report.write_text("Mine")
    assert "give --replace" in run("report", report, *study, status=1)
    assert report.read_text() == "Mine"
    assert "Wrote" in run("report", report, "--replace", *study)
    assert "Zoë" in report.read_text("utf-8")


def test_import_fit_predict_and_evaluate_on_real_labels(
    lent_worker, run, jsonl, study, shared, tmp_path
):
    """Labels: MT-Bench human judgments (Zheng et al., 2023), CC BY 4.0."""
    with gzip.open(shared / "data/mtbench.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    groups = sorted({row["group"] for row in rows})[::3]  # Embedding them all would take minutes.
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


@pytest.mark.parametrize("command", [["report"], ["export"], ["backup"], ["download", "Zoë"]])
def test_no_command_writes_over_a_studys_own_files(run, jsonl, study, tmp_path, command):
    run("import", jsonl(ROW), *study)
    database = tmp_path / "study" / "study.duckdb"
    before = database.read_bytes()
    (tmp_path / "link.html").symlink_to(database)
    for target in (database, tmp_path / "link.html", tmp_path / "study/x/../study.files/a.html"):
        assert "belongs to the study" in run(*command, target, *study, status=1)
    assert database.read_bytes() == before
    run("export", tmp_path / "study" / "labels.csv", *study)


def test_an_export_replaces_a_file_only_on_request(run, jsonl, study):
    imported = jsonl(ROW | {"mine": None})
    before = imported.read_text()
    run("import", imported, *study)
    assert "give --replace" in run("export", imported, *study, status=1)
    assert imported.read_text() == before
    run("export", imported, "--table", "preferences", "--replace", *study)
    assert json.loads(imported.read_text()).keys() >= {"prompt", "chosen", "rejected"}


def test_a_report_is_not_written_under_another_formats_name(run, jsonl, study, tmp_path):
    run("import", jsonl(ROW), *study)
    assert "Call it r.html" in run("report", tmp_path / "r.pdf", *study, status=1)


def test_several_files_are_imported_together_or_not_at_all(run, study, tmp_path):
    files = [tmp_path / name for name in ("zoe.jsonl", "bo.jsonl", "cut.jsonl")]
    texts = [json.dumps(ROW), json.dumps(ROW | {"annotator": "Bo", "id": 7}), '{"prompt": "cu']
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    assert "cut.jsonl" in run("import", *files, *study, status=1)
    preview = run("import", *files[:2], "--preview", *study)
    assert "2 labels by 2 people" in preview
    assert "Not read, but kept for exports: id" in preview
    assert "2 people and 2 labels" in run("import", *files[:2], *study)


@pytest.mark.parametrize(
    "rows", [[ROW, {"response_a": "x"}], [ROW | {"context": "At sea."}], [{"Frage": "Tee?"}]]
)
def test_predict_advises_only_flags_that_it_has(run, jsonl, study, capsys, rows):
    run("import", jsonl(ROW), *study)
    message = run("predict", jsonl(*rows), *study, status=1)
    with pytest.raises(SystemExit):
        main(["predict", "--help"])
    flags = re.compile(r"--[a-z-]+")
    assert set(flags.findall(message)) <= set(flags.findall(capsys.readouterr().out))


def test_redirected_output_is_utf_8_whatever_the_systems_code_page(tmp_path, jsonl, monkeypatch):
    rows = jsonl({"prompt": "お茶?", "response_a": "はい", "response_b": "いいえ"})
    output = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr("sys.stdout", output)
    assert main(["import", str(rows), "--preview", "--study", str(tmp_path / "study")]) == 0
    assert "お茶?" in output.buffer.getvalue().decode()
