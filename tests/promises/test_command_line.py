"""Every command and flag is there, and a command ends as promised. No model runs here."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMON_FLAGS = [
    "--help",
    "--study",
    "--model",
    "--embedder",
    "--scorer",
    "--discovery",
    "--server",
    "--server-model",
    "--ray",
]
# Each command with its arguments, and its own flags with the values that they must take.
COMMANDS = {
    "serve": "--host 127.0.0.1 --port 0 --public-url http://127.0.0.1/pilot",
    "demo": "--host 127.0.0.1 --port 0 --public-url http://127.0.0.1/pilot",
    "import FILE": "--preview --column prompt=Q --choice 0=a --skip-bad-rows",
    "export FILE": "--table labels --table consents --replace",
    "imports": "",
    "undo-import 1": "--preview",
    "edit-question QUESTION TEXT": "--response 1",
    "retire-question QUESTION": "--restore",
    "features": "--history",
    "add-feature NAME": "--low A --high B --question C --low-example D --high-example E",
    "edit-feature FEATURE": "--name NAME --low A --high B",
    "drop-feature FEATURE": "--restore",
    "undo-features": "--to 1",
    "population": "--json",
    "teach": "",
    "prompt NAME": "--examples",
    "write": "",
    "discover": "--second-round",
    "score": "",
    "fit": "--method bayesian --method paper",
    "profile NAME": "--json",
    "predict FILE": "",
    "evaluate": "--json",
    "tune NAME NAME": "--preset quick --preset paper",
    "generate NAME PROMPT": "--route adapter --route steered --route best-of-n",
    "download NAME PATH": "",
    "key": "--renew",
    "benchmark": (
        "--preset smoke --preset quick --preset paper --methods predictors generators "
        "--labels 4 8 --splits 2 --people NAME NAME --judge NAME --personas FILE --out DIR"
    ),
    "report FILE": "--replace",
    "backup FILE": "",
    "restore FILE": "",
    "doctor": "",
}


@pytest.mark.parametrize("usage", COMMANDS)
def test_a_command_takes_its_own_flags_and_the_common_ones(command, usage):
    own = COMMANDS[usage].split()
    common = ["--scorer", "embedding", "--scorer", "judge"]
    common += ["--discovery", "catalogue", "--discovery", "model"]
    # A value that is not allowed is refused before `--help` is reached.
    shown = command(*usage.split(), *own, *common, "--help").out
    flags = {*COMMON_FLAGS, *(word for word in own if word.startswith("--"))}
    assert flags <= set(re.findall(r"--[a-z-]+", shown))


@pytest.mark.parametrize(
    "line",
    [
        "prolife Ada",
        "profile",
        "profile Ada --jason",
        "fit --method guess",
        "generate Ada Hello --route scenic",
    ],
)
def test_a_misspelt_command_line_gives_status_2(command, line):
    finished = command(*line.split(), status=2)
    assert finished.err and not finished.out


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("import absent.csv", "absent.csv"),
        ("import builtin:absent", "absent"),
        ("profile Nobody", "Nobody"),
        ("tune Nobody", "Nobody"),
        ("download Ada ada-adapter", "Ada"),
        ("export labels.docx", "docx"),
        ("restore absent.zip", "not empty"),
    ],
)
def test_bad_input_gives_one_message_and_status_1(
    command, labels_file, tmp_path, monkeypatch, line, named
):
    monkeypatch.chdir(tmp_path)
    command("import", labels_file)
    finished = command(*line.split(), status=1)
    [message] = finished.err.splitlines()
    assert named in message
    assert not finished.out


def test_the_program_exits_with_that_status_and_keeps_its_study_in_study(labels_file, tmp_path):
    def status(*words):
        program = [sys.executable, Path(__file__).parents[2] / "app.py"]
        return subprocess.run([*program, *words], cwd=tmp_path, capture_output=True).returncode

    assert status("import", labels_file) == 0
    assert (tmp_path / "study").is_dir()
    assert status("profile", "Nobody") == 1
