"""What later versions keep, as docs/commands.md lists it. A later version passes these unchanged.

So they use only what is promised: `Studio`, `StudioError`, `app.py`, HTTP and files. They ask for
at least what was promised, since a version may add commands, flags and keys.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

import app

HERE = Path(__file__).parent
LINK = re.compile(r"http://\S+")


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str


@dataclass(frozen=True)
class Models:
    """The tiny models of stored/models.zip. Their names lead to them only in `environment`."""

    environment: dict[str, str]
    chat_folder: Path
    embedder_folder: Path
    chat: str = "fast-studio-tests/chat"
    embedder: str = "fast-studio-tests/embedder"


@dataclass(frozen=True)
class Served:
    study: Path
    join_link: str
    researcher_link: str


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    hub = tmp_path_factory.mktemp("hub")
    shutil.unpack_archive(HERE / "stored" / "models.zip", hub)
    [chat] = hub.glob("*--chat/snapshots/*")
    [embedder] = hub.glob("*--embedder/snapshots/*")
    environment = {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    return Models(environment, chat, embedder)


@pytest.fixture(scope="session")
def labels_file():
    """Ten prompts with three responses each. Ada picks the shorter of each pair, Ben the longer."""
    return HERE / "labels.jsonl"


@pytest.fixture(scope="session")
def command():
    """command(*words) runs a command line in this process. It must succeed, or end in `status`."""

    def run(*words, status=0):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            try:
                ended = app.main([str(word) for word in words])
            except SystemExit as stop:
                ended = stop.code
        assert ended == status, err.getvalue()
        return Finished(ended, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def exported(command, tmp_path_factory):
    """exported(study, table) gives the rows of that table."""

    def export(study, table="labels"):
        file = tmp_path_factory.mktemp("export") / "rows.json"
        command("export", file, "--table", table, "--study", study)
        return json.loads(file.read_text("utf-8"))

    return export


@pytest.fixture(scope="session")
def serving(models):
    """serving(study, *words) runs `app.py` beside the study's folder until the block ends."""

    @contextmanager
    def serve(study, *words):
        with subprocess.Popen(
            [sys.executable, str(HERE.parents[1] / "app.py"), *map(str, words)],
            cwd=study.parent,
            env=os.environ | models.environment,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                links = []
                for line in process.stdout:
                    links += LINK.findall(line)
                    if "/enter/" in line:
                        break
                assert len(links) >= 2, "The app stopped before it printed its links."
                yield Served(study, links[0], links[-1])
            finally:
                process.terminate()

    return serve


@pytest.fixture(scope="session")
def demo(command, serving, models, labels_file, tmp_path_factory):
    """A running demo of the labels, in which Ada has an adapter. Commands share its models."""
    study = tmp_path_factory.mktemp("demo") / "demo-study"
    command("import", labels_file, "--study", study)
    flags = ["--host", "127.0.0.1", "--port", 0]
    flags += ["--model", models.chat, "--embedder", models.embedder]
    flags += ["--scorer", "embedding", "--discovery", "catalogue"]
    with serving(study, "demo", *flags) as served:
        command("tune", "Ada", "--preset", "quick", "--study", study)
        yield served


@pytest.fixture(scope="session")
def assert_fields():
    """assert_fields(found, as_json): it has each of the JSON's keys or fields, with that value."""

    def check(found, as_json):
        if isinstance(as_json, dict):
            for key, inner in as_json.items():
                check(found[key] if isinstance(found, dict) else getattr(found, key), inner)
        elif isinstance(as_json, list):
            for item, inner in zip(found, as_json, strict=True):
                check(item, inner)
        elif isinstance(as_json, float):
            assert found == pytest.approx(as_json, abs=1e-3)
        else:
            assert found == as_json

    return check
