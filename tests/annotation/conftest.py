import json
import random
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from annotation import importing
from annotation.answering import answers
from annotation.cli.main import main
from annotation.learning import built_in
from annotation.runtime.wire import Failed
from annotation.workspace import Workspace
from fast_core.data import Decoding, Row, ask
from fast_core.errors import StudioError
from fast_core.scoring.measured import MEASURED
from fast_core.tuning.presets import PRESETS
from storage import features


@pytest.fixture(scope="session")
def counted_original(workspace, tmp_path_factory):
    with closing(workspace(tmp_path_factory.mktemp("counted"))) as space:
        importing.add_everyday(space)
        features.save(space.study, MEASURED, [])
        space.study.change_settings(repeat_every=0, check_every=0)
        space.analyse(space.client())
    return space.study.folder


@pytest.fixture
def counted(counted_original, open_space, tmp_path):
    """The built-in questionnaire, analysed on the counted features alone, which need no model."""
    space = open_space(shutil.copytree(counted_original, tmp_path / "counted"))
    space.analyse(space.client())
    return space


@pytest.fixture(scope="session")
def toy_embedder(toy):
    return str(Path(toy).with_name("embedder"))


@pytest.fixture
def toy_space(counted, toy, toy_embedder):
    """The same, with the toy models for whatever is written, tuned or embedded."""
    counted.options = replace(counted.options, model=toy, embedder=toy_embedder)
    counted.caches.scored = None  # It names the default embedder.
    counted.analyse(counted.client())
    return counted


@pytest.fixture
def no_work_ahead(monkeypatch):
    """Keep a served app from working ahead, which would load a model."""
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *_: None)


@pytest.fixture(scope="session")
def brief():
    """The taste of somebody who picks the shorter text."""
    return lambda text: -len(text)


@pytest.fixture(scope="session")
def run_of():
    """run_of(name, factor, end, count): picks of one end of a factor of the built-in questions."""

    def rows(name, factor, end, count):
        rng = random.Random(name)
        picks = []
        for question in rng.sample(built_in.questions("everyday"), count):
            texts = list(zip(question["responses"], question["styles"], strict=True))
            wanted = rng.choice([text for text, style in texts if style[factor] == end])
            other = rng.choice([text for text, style in texts if style[factor] != end])
            picks.append(Row(ask(question["prompt"]), (wanted, other), name, "pick", 0))
        return picks

    return rows


@pytest.fixture
def result_of():
    """result_of(events): what the work ended with. A failure is raised."""

    def last(events):
        *_, ending = events
        if isinstance(ending, Failed):
            raise StudioError(ending.message)
        return ending.result

    return last


@pytest.fixture
def long_runs(monkeypatch):
    """Make training and writing last long enough for the toy model to be caught at them."""
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], epochs=50))
    monkeypatch.setattr(answers, "DECODING", Decoding(max_tokens=400))


@pytest.fixture
def run(capsys):
    """run(*words) runs a command line and returns its output, or with a `status`, its errors."""

    def command(*words, status=0):
        ended = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert ended == status, err
        return err if status else out

    return command


@pytest.fixture
def jsonl(tmp_path):
    """jsonl(*rows) writes them to a file and returns its path."""

    def write(*rows):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write
