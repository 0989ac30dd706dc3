import csv
import json
from datetime import datetime

import pyarrow.parquet
import pytest

from annotation import Studio, exporting, importing
from annotation.labelling import people
from annotation.labelling.queues import Vote
from benchmarks.instruments.studies import store_click
from storage.files import read_rows


@pytest.fixture
def with_labels(label):
    """with_labels(space) gives it nine labels of every kind, some of which look like formulas."""

    def add_labels(space):
        person = label(space, "=cmd|' /C calc'!A0", 4)
        for choice in ("tie", "both_bad", "skip"):
            presentation = space.queues.screen(person).card.presentation
            store_click(
                space.queues, person, Vote(presentation.id, 0, choice, comment="+1, really")
            )
        space.study.change_settings(show="all")
        label(space, people.join(space.study, "Bo", "W-17"), 2)
        return space

    return add_labels


def export(space, path, table="labels"):
    return Studio.within(space).export(str(path), table, replace=True)


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet", "xlsx", "tsv.gz"])
def test_export_then_import_gives_the_same_labels(counted, with_labels, tmp_path, extension):
    space = with_labels(counted)
    file = tmp_path / f"labels.{extension}"
    assert export(space, file) == 9
    with Studio(tmp_path / "copy") as copy:
        assert copy.import_file(file).added.labels == 9
        copy.export(tmp_path / "again.jsonl")
    export(space, tmp_path / "first.jsonl")
    assert read_rows(tmp_path / "again.jsonl").rows == read_rows(tmp_path / "first.jsonl").rows

    bo = space.study.person_named("Bo")
    changed = space.queues.history(bo)[0].presentation
    assert store_click(space.queues, bo, Vote(changed.id, changed.turn, "tie")) == "saved"
    assert importing.add_rows(space, read_rows(file).rows).known == 9


@pytest.mark.parametrize("table", exporting.TABLES)
def test_every_table_exports_in_every_format_with_no_formula_or_secret(
    space, with_labels, label, tmp_path, table
):
    with_labels(space)
    space.study.change_settings(order="fixed")  # Or too few picks would be fit to evaluate on.
    label(space, "Cy", 6)
    count = export(space, tmp_path / "out.jsonl", table)
    assert (count == 0) == (table in ("consents", "groups", "personal", "models"))  # It has none.
    assert export(space, tmp_path / "out.csv", table) == count
    assert export(space, tmp_path / "out.parquet", table) == count
    assert len(pyarrow.parquet.read_table(tmp_path / "out.parquet")) == count

    text = (tmp_path / "out.jsonl").read_text()
    records = [json.loads(line) for line in text.split("\n") if line]
    assert len(records) == count
    assert space.study.person_named("Bo").secret not in text

    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert len(rows) == count
    for row in [header, *rows]:
        assert not [cell for cell in row if cell.startswith(("=", "+", "@", "- "))]


def test_every_consent_is_exported_with_its_text_and_time(empty, tmp_path):
    study = empty.study
    study.change_settings(consent="We keep your labels.")
    ada = people.join(study, "Ada", agreed_to=study.settings.consent_id)
    study.change_settings(consent="We publish your labels.")
    people.consent(study, ada, study.settings.consent_id)
    export(empty, tmp_path / "consents.json", "consents")
    rows = json.loads((tmp_path / "consents.json").read_text())
    assert [(row["annotator"], row["consent"]) for row in rows] == [
        ("Ada", "We keep your labels."),
        ("Ada", "We publish your labels."),
    ]
    assert all(datetime.fromisoformat(row["agreed_at"]).year > 2000 for row in rows)
