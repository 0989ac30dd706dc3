"""A study that cannot be written to is exported and backed up, by the real program."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from annotation import Studio
from storage import backups, people
from storage.study import Study, faults

OLD_STUDY = Path(__file__).parents[1] / "promises/stored/0.1.0/study.zip"
PROGRAM = """
import sys, app
lines = ["export labels.json", "backup backup.zip", "key"]
print([app.main([*line.split(), "--study", "study"]) for line in lines], file=sys.stderr)
"""


def without_permission(folder):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    # Root ignores permissions unless it gives that power up.
    return ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def on_a_read_only_mount(folder):
    """The mount is in a namespace of the program's own, and goes with it."""
    return ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', folder]


def every_file(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's setpriv and unshare")
@pytest.mark.parametrize(
    ("protect", "is_old"), [(without_permission, True), (on_a_read_only_mount, False)]
)
def test_a_read_only_study_is_exported_and_backed_up_unchanged(tmp_path, protect, is_old):
    folder = tmp_path / "study"
    for place in (folder, tmp_path / "writable"):
        zipfile.ZipFile(OLD_STUDY).extractall(place)
    with Studio(tmp_path / "writable") as studio:
        studio.export(tmp_path / "expected.json")
    if not is_old:  # As a kill leaves it, with the last person only in the write-ahead log.
        shutil.rmtree(folder)
        with closing(Study(tmp_path / "writable")) as study:
            people.add(study, "Late")
            shutil.copytree(study.folder, folder)
    prefix = protect(folder)
    probe = [*prefix, "test", "!", "-w", folder]
    if not shutil.which(probe[0]) or subprocess.run(probe).returncode:
        pytest.skip("a folder cannot be made read-only in this way here")
    before = every_file(folder)
    (tmp_path / "temporary").mkdir()
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": f"{tmp_path}/temporary"}

    *_, refusal, statuses = subprocess.run(
        [*prefix, sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    ).stderr.splitlines()

    assert statuses == "[0, 0, 1]"
    assert "is read-only" in refusal
    assert every_file(folder) == before
    assert list((tmp_path / "temporary").iterdir()) == []
    labels = json.loads((tmp_path / "labels.json").read_text())
    assert len(labels) == 68
    assert labels == json.loads((tmp_path / "expected.json").read_text())
    restored = backups.restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert restored == backups.Contents(people=4 if is_old else 5, labels=69, adapters=1)
    with closing(Study(tmp_path / "restored")) as study:
        assert faults(study) == []
