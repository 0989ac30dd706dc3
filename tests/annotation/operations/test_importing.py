"""Naming a file's encoding, through `Studio` and the command line."""

import json

import pytest

from annotation import Studio, StudioError
from annotation.cli.main import main
from storage.files import read_rows

# So little text in so rare an encoding is beyond any guess.
NAME = "Þór"
ENCODING = "CP861"


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "labels.csv"
    text = f"annotator,prompt,response_a,response_b,choice\n{NAME},Tea?,Yes indeed.,No.,a\n"
    path.write_bytes(text.encode(ENCODING))
    assert read_rows(path).rows[0].annotator != NAME
    return path


def annotators(studio, tmp_path):
    studio.export(tmp_path / "out.jsonl", replace=True)
    return [row.annotator for row in read_rows(tmp_path / "out.jsonl").rows]


def test_import_file_reads_the_encoding_that_it_is_given_and_names_it(file, tmp_path):
    with Studio(tmp_path / "study") as studio:
        imported = studio.import_file(file, encoding=ENCODING)
        assert f"The file's encoding was read as {ENCODING}." in imported.notes
        assert annotators(studio, tmp_path) == [NAME]


def test_a_guessed_encoding_is_named_and_a_file_without_one_has_no_such_note(file, tmp_path):
    file.write_text(file.read_text(ENCODING), "utf-8")
    with Studio(tmp_path / "study") as studio:
        assert "encoding was read as utf-8" in studio.import_file(file).notes[-1].lower()
        studio.export(tmp_path / "labels.parquet")
        assert "encoding" not in " ".join(studio.import_file(tmp_path / "labels.parquet").notes)


@pytest.mark.parametrize("encoding", ["utf-8", "no-such-encoding"])
def test_a_wrong_encoding_is_refused_and_leaves_no_study(file, tmp_path, encoding):
    with Studio(tmp_path / "study") as studio, pytest.raises(StudioError, match="encoding"):
        studio.import_file(file, encoding=encoding)
    assert not (tmp_path / "study").exists()


def test_import_its_preview_and_predict_take_the_encoding_flag(counted, file, run, capsys):
    counted.close()
    flags = ["--encoding", ENCODING, "--study", str(counted.study.folder)]
    assert NAME in run("import", file, "--preview", *flags)
    assert main(["import", str(file), *flags]) == 0
    assert f"encoding was read as {ENCODING}" in capsys.readouterr().err
    prediction = json.loads(run("predict", file, *flags))
    assert (prediction["annotator"], prediction["labels"]) == (NAME, 1)
