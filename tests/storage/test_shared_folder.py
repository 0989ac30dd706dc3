"""A study in a folder that holds other work reads, changes and deletes none of it."""

import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from annotation import Studio
from annotation.answering.adapters import Checkpoints, Request
from annotation.labelling import people
from annotation.pages import server
from annotation.runtime import remote
from fast_core.data import Progress, silent
from fast_core.errors import StudioError
from storage import backups
from storage.study import FILES, STYLE_MODELS, Study, faults

OLD_STUDY = Path(__file__).parents[1] / "promises/stored/0.2.0/study.zip"
STYLE_MODEL = f"{'0a' * 8}_{'0b' * 8}"
THEIRS = [
    f"adapters/{'b' * 32}/adapter_model.safetensors",
    "backups/format-6.zip",
    "backups/tmp1/notes.txt",
    *(f"checkpoints/{number}/{name}" for number in (1, 2, 3) for name in ("model.pt", "run/a")),
    "checkpoints/99/request.json",
    "erasing",
    "logs/app.log",
    "logs/worker.log",
    *(f"logs/job-{number}.log" for number in (1, 5, 4711)),
    "server.json",
    "style-models/mine/style_model.safetensors",
    "style-models/mine.partial/weights",
]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def not_the_studys(folder):
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*")}
    return {
        name: file.read_bytes()
        for name, file in files.items()
        if file.is_file() and not name.startswith("study.")
    }


@pytest.mark.parametrize("made_by", ["0.2.0", "this version"])
def test_nothing_that_a_study_does_touches_the_other_files(tmp_path, open_space, made_by):
    folder = tmp_path / "project"
    if made_by == "0.2.0":
        zipfile.ZipFile(OLD_STUDY).extractall(folder)
    theirs = dict.fromkeys(THEIRS, b"Somebody else's")
    write(folder, theirs)
    if made_by == "this version":
        Study(folder, create=True).close()

    space = open_space(folder)
    study = space.study
    person = people.join(study, "Dee")
    saved = Checkpoints(study, person.id)
    saved.save_request(Request("quick", None))
    with server.logging_to(study.folder), remote.announce(study.folder, "http://127.0.0.1"):
        job = space.jobs.submit("tune", lambda report: report(Progress("Tuning")), person.id)
        job.follow(silent)
    assert "tune: Tuning" in study.job_log(job.id).read_text()
    backups.back_up(study, tmp_path / "backup.zip")
    for (person_id,) in study.rows("SELECT id FROM people WHERE role = 'annotator'"):
        people.erase(study, space.jobs, space.queues.histories, study.person(person_id))
    space.close()
    with Studio(folder) as studio:
        added = studio.import_file([{"prompt": "Tea?", "responses": ["Yes.", "No."]}]).added
        studio.undo_import(added.number)

    assert not_the_studys(folder) == theirs
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert f"logs/job-{job.id}.log" in backup.namelist()
        assert b"Somebody else's" not in map(backup.read, backup.namelist())


def test_an_older_studys_own_files_move_under_its_folder(tmp_path):
    zipfile.ZipFile(OLD_STUDY).extractall(tmp_path)
    request = b'{"dataclass": ["annotation.answering.checkpoints", "Request", ["quick", null]]}\n'
    earlier_backup = (Path(__file__).parent / "formats/format-4.zip").read_bytes()
    more = {
        "backups/format-4.zip": earlier_backup,
        "checkpoints/1/request.json": request,
        "checkpoints/1/run/round-1/state.json": b"{}",
        f"style-models/{STYLE_MODEL}/style_model.safetensors": b"Trained",
    }
    write(tmp_path, more | {"checkpoints/1/model.pt": b"Somebody else's", "erasing": b""})
    ours = not_the_studys(tmp_path)
    left = {name: ours.pop(name) for name in ("checkpoints/1/model.pt", "logs/app.log")}
    left["logs/worker.log"] = ours.pop("logs/worker.log")
    del ours["erasing"]  # The erasure that it marks is finished on opening.

    with closing(Study(tmp_path)) as study:
        assert faults(study) == []
        assert Checkpoints(study, 1).request() == Request("quick", None)
        assert (study.folder / STYLE_MODELS / STYLE_MODEL).is_dir()
    assert len(ours) == 10
    assert {name: (tmp_path / FILES / name).read_bytes() for name in ours} == ours
    assert not_the_studys(tmp_path) == left
    assert not (tmp_path / "adapters").exists()


def test_a_new_study_does_not_take_over_the_files_of_one_whose_database_is_gone(tmp_path):
    write(tmp_path, {"study.files/adapters/a/weights": b"Kept"})
    with pytest.raises(StudioError, match=r"holds study\.files, but no study\.duckdb"):
        Studio(tmp_path).import_file("builtin:adventure")
    assert [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()] == [b"Kept"]


def test_a_study_is_made_where_the_making_of_one_was_killed(tmp_path):
    write(tmp_path, {".gitignore": b"*", "study.lock": b"", "study.scratch/a/study.duckdb": b"Ha"})
    with closing(Study(tmp_path, create=True)) as study:
        assert backups.contents(study) == backups.Contents(people=0, labels=0, adapters=0)
    assert not_the_studys(tmp_path) == {".gitignore": b"*"}
