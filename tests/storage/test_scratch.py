"""What a kill or a full disk leaves behind is gone once the study has been opened again."""

import errno
import os
import shutil
from contextlib import closing

import duckdb
import pytest

from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from storage import erasing, jobs, people
from storage.database import Database
from storage.study import FILES, Study


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_temporary_files_that_a_kill_left_are_swept_wherever_they_are(tmp_path):
    exports = tmp_path / "exports"
    exports.mkdir()
    (exports / "earlier.csv").touch()
    with closing(Study(tmp_path / "study", create=True)) as study:
        never_ended = [study.scratch.inside(), study.scratch.publishing(exports / "labels.csv")]
        inside, beside = [block.__enter__() for block in never_ended]
        (inside / "labels.csv").write_text("Ada")
        beside.write_text("Ada")
    assert len(files_in(tmp_path)) == 6
    Study(tmp_path / "study").close()
    assert files_in(tmp_path) == ["exports/earlier.csv", "study/study.duckdb", "study/study.lock"]


def test_files_that_lost_their_rows_go_and_all_others_stay(tmp_path):
    with closing(Study(tmp_path, create=True)) as study:
        ada = people.add(study, "Ada")
        job = jobs.add(study, "tune", ada.id)
    kept = [
        f"checkpoints/{ada.id}/request.json",
        "logs/app.log",
        f"logs/job-{job}.log",
        "style-models/0a_0b.40/weights",
    ]
    lost = ["checkpoints/99/request.json", "logs/job-99.log", "style-models/0a_0b.partial/weights"]
    for name in [*kept, *lost, f"adapters/{'b' * 32}/weights", "server.json"]:
        (tmp_path / FILES / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / FILES / name).touch()
    LiveStudy(tmp_path).close()
    assert files_in(tmp_path / FILES) == kept


@pytest.fixture(params=["hard links", "none"])
def scratch(request, study, monkeypatch):
    def refuse(*_):
        raise PermissionError("Operation not permitted")

    if request.param == "none":
        monkeypatch.setattr(os, "link", refuse)
    return study.scratch


@pytest.mark.parametrize("inside", ["", "file"], ids=["file", "folder"])
def test_of_two_drafts_for_one_name_the_first_to_end_is_kept_and_the_other_fails(
    scratch, tmp_path, inside
):
    def write(draft, text):
        (draft / inside).parent.mkdir(exist_ok=True)
        (draft / inside).write_text(text)

    destination = tmp_path / "out"
    with (
        pytest.raises(StudioError, match="out already exists"),
        scratch.publishing(destination) as slow,
        scratch.publishing(destination) as quick,
    ):
        write(slow, "slow")
        write(quick, "quick")
        assert not destination.exists()
    assert (destination / inside).read_text() == "quick"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "study"]


def test_a_file_is_replaced_only_by_a_whole_draft(study, tmp_path):
    destination = tmp_path / "out.csv"
    destination.write_text("old")
    with (
        pytest.raises(StudioError, match=r"Cannot write .*out\.csv: No space left"),
        study.scratch.publishing(destination, replace=True) as draft,
    ):
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert destination.read_text() == "old"
    with study.scratch.publishing(destination, replace=True) as draft:
        draft.write_text("new")
    assert destination.read_text() == "new"


@pytest.fixture
def ada(study):
    """Her name is in the database, an upload and an adapter."""
    person = people.add(study, "Qzxwv")
    study.write(
        "INSERT INTO adapters VALUES ('a', ?, 1, [], '', '', '', 0, '{}', now())", [person.id]
    )
    for folder in (study.adapter_folder("a"), study.scratch.uploads):
        folder.mkdir(parents=True)
        (folder / "file").write_text("Qzxwv")
    return person


def holders_of_her_name(folder):
    return [name for name in files_in(folder) if b"Qzxwv" in (folder / name).read_bytes()]


def test_with_too_little_room_nothing_is_erased(study, ada, monkeypatch):
    before = holders_of_her_name(study.folder)
    usage = shutil.disk_usage(study.folder)._replace(free=500_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(StudioError, match=r"Nothing was removed: that takes \d+ MB free"):
        erasing.erase(study, ada.id)
    assert people.by_secret(study, ada.secret) == ada
    assert holders_of_her_name(study.folder) == before


def test_an_erasure_that_does_not_commit_leaves_the_adapter_with_its_row(study, ada):
    with pytest.raises(KeyboardInterrupt), study.erasing() as erasure:
        erasing.remove_people(study, erasure, [ada.id])
        raise KeyboardInterrupt
    assert study.value("SELECT count(*) FROM adapters") == 1
    assert study.adapter_folder("a").exists()


def test_an_erasure_on_a_disk_that_fills_gives_the_room_back_and_ends_at_the_next_start(
    study, ada, monkeypatch
):
    def run_out_of_room(database, cursor, file):
        file.write_text("Half a copy")
        raise duckdb.IOException("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Database, "_copy", run_out_of_room)
        with pytest.raises(StudioError, match="Make room and restart"):
            erasing.erase(study, ada.id)
        people.add(study, "Bo")
        study.close()
        with closing(Study(study.folder)) as still_full:
            assert [person.name for person in people.annotators(still_full)] == ["Bo"]
        assert files_in(study.folder) == ["study.duckdb", "study.files/erasing", "study.lock"]
    Study(study.folder).close()
    assert files_in(study.folder) == ["study.duckdb", "study.lock"]
    assert holders_of_her_name(study.folder) == []
