import re
from contextlib import closing
from pathlib import Path

from annotation import doctor
from annotation.cli.main import main
from storage import backups
from storage.study import ADAPTERS, Study

BACKUP = Path(__file__).parents[2] / "storage" / "formats" / "format-4.zip"


def test_the_doctor_reports_and_finds_damage(lent_worker, tmp_path, capsys):
    folder = tmp_path / "study"
    backups.restore(BACKUP, folder)
    next(folder.glob(f"{ADAPTERS}/*/*.safetensors")).write_bytes(b"")
    with closing(Study(folder)) as study:
        study.write("DELETE FROM presentations WHERE id = 1")
    assert main(["doctor", "--study", str(folder), "--model", "nobody/nothing"]) == 1
    out, err = capsys.readouterr()
    assert "device" in out
    assert "GB free" in out
    assert "nobody/nothing is not on this disk" in out
    assert "adapters have missing or damaged files: 1" in out
    assert "labels belong to no presentation: 1" in out
    assert "needs fixing: " in err


def test_the_doctor_times_the_model_even_with_no_study(
    lent_worker, toy, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(doctor, "TIMING_SECONDS", 0.05)
    assert main(["doctor", "--speed", "--study", str(tmp_path / "none"), "--model", toy]) == 0
    out, _ = capsys.readouterr()
    assert f"of {toy} on " in out
    rates = re.findall(r"speed +([\d,.]+) (?:tokens|ratings)", out)
    assert [float(rate.replace(",", "")) > 0 for rate in rates] == [True] * 4
