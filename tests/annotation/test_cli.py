import gzip
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from annotation import cli
from benchmarks.room import app

ROOT = Path(__file__).parents[2]
ROW = {
    "annotator": "Zoë",
    "prompt": "Tea?",
    "response_a": "Yes, gladly, with milk.",
    "response_b": "No.",
    "choice": "a",
}


@pytest.fixture
def run(capsys):
    def command(*words, code=0):
        assert cli.main([str(word) for word in words]) == code
        out, err = capsys.readouterr()
        return err if code else out

    return command


def write(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_every_command_has_help_and_the_docs_name_every_command_and_flag(capsys):
    def words(*command):
        with pytest.raises(SystemExit, match="0"):
            cli.main([*command, "--help"])
        return capsys.readouterr().out

    docs, commands = (
        (ROOT / "docs/commands.md").read_text(),
        re.findall(r"^    ([a-z]+) ", words(), re.MULTILINE),
    )
    assert len(commands) > 10
    for command in commands:
        assert f"`{command}" in docs
        assert not [
            flag for flag in re.findall(r"--[a-z-]{3,}", words(command)) if flag not in docs
        ]


def test_the_web_process_never_imports_torch():
    code = "import sys, app, annotation.pages.server; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_broken_file_or_a_preview_leaves_no_study(run, tmp_path):
    study, file = tmp_path / "study", write(tmp_path / "rows.jsonl", ROW)
    assert "response_a" in run("import", file, "--preview", "--study", study)
    file.write_text(file.read_text() + '{"prompt": "cut\n')
    assert "line 2" in run("import", file, "--study", study, code=1).lower()
    assert "no study" in run("fit", "--study", study, code=1)
    assert not study.exists()
    assert "1 labels" in run("import", file, "--skip-bad-rows", "--study", study)


def test_bad_names_and_models_get_one_message_and_change_nothing(run, tmp_path):
    study = ("--study", tmp_path / "study")
    run(
        "import",
        write(tmp_path / "rows.jsonl", ROW, ROW | {"annotator": "Idle", "choice": "skip"}),
        *study,
    )
    before = (tmp_path / "study/study.duckdb").read_bytes()
    for words, cause in [
        (("profile", "Zed"), "nobody called 'Zed'"),
        (("tune", "Idle"), "Idle has no labels"),
        (
            ("predict", write(tmp_path / "other.jsonl", ROW | {"annotator": "Zed"})),
            "nobody called 'Zed'",
        ),
        (("export", tmp_path / "labels.docx"), "docx"),
        (("score", "--embedder", tmp_path), "Could not load or download"),
    ]:
        message = run(*words, *study, code=1).splitlines()[-1]
        assert message.startswith("fast-studio: ") and cause in message
    assert (tmp_path / "study/study.duckdb").read_bytes() == before


def test_a_tiny_study_goes_through_every_command_that_reads_it(run, tmp_path):
    study, file = (
        ("--study", tmp_path / "study"),
        write(tmp_path / "rows.jsonl", ROW, ROW | {"prompt": "Milk?"}),
    )
    run("import", file, *study)
    assert "No prompt lacks" in run("write", *study)
    assert "Length" in run("discover", *study, "--scorer", "embedding", "--discovery", "catalogue")
    assert "4 responses scored" in run("score", *study)
    assert "paper fit" in run("fit", "--method", "paper", *study)
    assert "Too few choices" in run("profile", "zoë", *study)
    assert "the longer one wins" in run("evaluate", *study)
    newcomer = write(tmp_path / "new.jsonl", ROW, ROW | {"annotator": "New"})
    lines = [json.loads(line) for line in run("predict", newcomer, *study).splitlines()]
    assert [(line["labels"], line["p_a"] > 0.5) for line in lines] == [(2, True), (0, False)]
    assert "Wrote" in run("report", tmp_path / "report.html", *study)


def test_a_busy_port_leaves_no_study(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in run(
            "--port", taken.getsockname()[1], "--study", tmp_path / "study", code=1
        )
    assert not (tmp_path / "study").exists()


def test_commands_go_through_a_running_app_and_a_kill_loses_no_label(run, folder, tmp_path):
    study = ("--study", folder)
    with app(folder) as (process, url, _), httpx.Client(base_url=url) as client:
        assert "already being served" in run("serve", "--port", "0", *study, code=1)
        screen = client.post("api/join", json={"name": "Ada"}).json()["html"]
        for _ in range(3):
            vote = {
                "showing": re.search(r'data-showing="(\d+)"', screen)[1],
                "turn": 0,
                "choice": "pick",
                "chosen_index": 0,
            }
            screen = client.post("api/vote", json=vote).json()["html"]
        assert json.loads(run("profile", "Ada", "--json", *study))["labels"] == 3
        assert "1 labels" in run("import", write(tmp_path / "rows.jsonl", ROW), *study)
        assert "nobody called" in run("profile", "Zed", *study, code=1)
        assert "Wrote 4 rows" in run("export", tmp_path / "live.csv", *study)
        run("score", *study)
        workers = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
    assert workers
    assert all(
        worker.status() == psutil.STATUS_ZOMBIE
        for worker in psutil.wait_procs(workers, timeout=20)[1]
    )
    assert "Wrote 4 rows" in run("export", tmp_path / "after.csv", *study)


def test_import_fit_predict_and_evaluate_on_real_labels(run, shared, tmp_path):
    """Labels: MT-Bench human judgments (Zheng et al., 2023), CC BY 4.0."""
    with gzip.open(shared / "data/mtbench.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    groups = sorted({row["group"] for row in rows})[::2]  # Embedding them all would take minutes.
    rows, held = [row for row in rows if row["group"] in groups], groups[::4]
    test, study = (
        [r for r in rows if r["group"] in held and r["choice"] != "tie"],
        ("--study", tmp_path / "study"),
    )
    run(
        "import",
        write(tmp_path / "train.jsonl", *(row for row in rows if row["group"] not in held)),
        *study,
    )
    run("fit", *study, "--scorer", "embedding", "--discovery", "catalogue")
    labels = run("export", tmp_path / "labels.jsonl", *study)

    chances = [
        json.loads(line)["p_a"]
        for line in run("predict", write(tmp_path / "test.jsonl", *test), *study).splitlines()
    ]
    assert (
        sum((p > 0.5) == (row["choice"] == "a") for p, row in zip(chances, test, strict=True))
        / len(test)
        >= 0.62
    )
    assert run("export", tmp_path / "labels.jsonl", *study) == labels

    results = json.loads(run("evaluate", "--json", *study))["results"]
    accuracy = {
        result["method"]: result["accuracy"]["value"]
        for result in results
        if result["labels"] == 32
    }
    assert len(accuracy) == 6
    assert accuracy["FaRM (ours)"] >= max(0.62, accuracy["the paper's fit"])
