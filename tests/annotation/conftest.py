import json
from dataclasses import replace

import pytest

from annotation.answering import answers
from annotation.cli.main import main
from annotation.operations import importing
from fast_core.data import Decoding
from fast_core.scoring.measured import MEASURED
from fast_core.tuning.presets import PRESETS
from storage import features


@pytest.fixture
def counted(empty):
    """The built-in questionnaire, analysed on the counted features alone, which need no model."""
    importing.add_everyday(empty.study, empty.queues.trails)
    features.save(empty.study, MEASURED, [])
    empty.study.change_settings(repeat_every=0, check_every=0)
    empty.analyse(empty.client())
    return empty


@pytest.fixture
def toy_space(space, toy):
    """The prepared study, in which the toy model writes and is tuned."""
    space.options = replace(space.options, model=toy)
    return space


@pytest.fixture(scope="session")
def brief():
    """The taste of somebody who picks the shorter text."""
    return lambda text: -len(text)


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
