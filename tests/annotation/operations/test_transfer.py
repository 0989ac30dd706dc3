import csv
import json

import pyarrow.parquet
import pytest

from annotation import Studio
from annotation.labelling import people, queues
from annotation.operations import transfer
from storage.files import read_rows


@pytest.fixture
def labelled(space, label):
    person = label(space, "=cmd|' /C calc'!A0", 4)
    for choice in ("tie", "both_bad", "skip"):
        showing = queues.place(space, person).card.showing
        queues.vote(space, person, showing.id, 0, choice, comment="+1, really")
    space.change_settings(show="all")
    label(space, people.join(space, "Bo", "W-17"), 2)
    return space


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet", "xlsx", "tsv.gz"])
def test_export_then_import_gives_the_same_labels(labelled, tmp_path, extension):
    file = tmp_path / f"labels.{extension}"
    assert transfer.export(labelled.work(), file) == 9
    with Studio(tmp_path / "copy") as copy:
        assert copy.import_file(file).added.labels == 9
        copy.export(tmp_path / "again.jsonl")
    transfer.export(labelled.work(), tmp_path / "first.jsonl")
    assert read_rows(tmp_path / "again.jsonl").rows == read_rows(tmp_path / "first.jsonl").rows

    bo = people.find(labelled, "Bo")
    changed = queues.history(labelled, bo)[0].showing
    queues.vote(labelled, bo, changed.id, changed.turn, "tie")
    assert transfer.import_reading(labelled.work(), read_rows(file)).added.known == 9


@pytest.mark.parametrize("table", transfer.TABLES)
def test_every_table_exports_in_every_format_with_no_formula_or_secret(labelled, tmp_path, table):
    counts = {
        transfer.export(labelled.work(), tmp_path / f"out.{kind}", table)
        for kind in ("jsonl", "csv", "parquet")
    }
    text = (tmp_path / "out.jsonl").read_text()
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    lines = [json.loads(line) for line in text.split("\n") if line]
    assert (
        counts
        == {len(lines)}
        == {len(rows) - 1}
        == {len(pyarrow.parquet.read_table(tmp_path / "out.parquet"))}
        != {0}
    )
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "+", "@", "- "))]
    assert people.find(labelled, "Bo").secret not in text
