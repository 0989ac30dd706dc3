"""What a file does to the labels and people that a study has already."""

import pytest

from annotation import Studio, exporting, importing
from annotation.labelling import people
from annotation.labelling.queues import Vote
from benchmarks.instruments.studies import store_click
from storage.files import read_rows, write_records
from storage.study import faults

OTHER = {"a": "b", "b": "a"}


@pytest.fixture
def bring(empty, jsonl):
    def import_rows(rows):
        return importing.import_reading(empty, read_rows(jsonl(*rows)), "rows", empty.options)

    return import_rows


@pytest.fixture
def exported(empty):
    return lambda: exporting.records(empty, empty.client(), "labels")


def picks(records):
    return sorted(
        (one["annotator"], one["prompt"], one[f"response_{one['choice']}"]) for one in records
    )


def test_a_files_sam_and_a_browsers_sam_both_keep_their_label(empty, bring, exported, pairs, label):
    bring(pairs(["chess"], ["Ada"]))
    label(empty, "Sam", 1)
    imported = bring(pairs(["chess"], ["Sam"]))
    assert [name for name, *_ in picks(exported())] == ["Ada", "Sam", "Sam (2)"]
    assert "went to 'Sam (2)'" in " ".join(imported.notes)
    assert bring(exported()).added.labels == 0


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_a_corrected_download_corrects_the_people_who_clicked(
    empty, bring, exported, pairs, label, tmp_path, ending
):
    bring(pairs(["chess", "judo", "yoga"], [""], choice=""))
    ann, _ = (label(empty, name, 3) for name in ("Ann", "Bob"))
    before, corrected = exported(), exported()
    for row in (corrected[0], corrected[4]):
        row["choice"] = OTHER[row["choice"]]
    write_records(file := tmp_path / f"labels.{ending}", corrected)

    def import_it():
        return importing.import_reading(empty, read_rows(file), file.name, empty.options)

    imported = import_it()
    assert (imported.added.people, imported.added.replaced) == (0, 2)
    assert picks(exported()) == picks(corrected)
    assert empty.queues.screen(ann).done == 3
    assert faults(empty.study) == []
    assert import_it().added.number is None
    Studio.within(empty).undo_import(imported.added.number)
    assert exported() == before


def test_an_old_download_does_not_overrule_a_later_click(empty, bring, exported, pairs, label):
    bring(pairs(["chess"], [""], choice=""))
    ann = label(empty, "Ann", 1)
    old = exported()
    shown = empty.queues.history(ann)[0].presentation
    store_click(empty.queues, ann, Vote(shown.id, shown.turn, "tie"))
    assert bring(old).added.outdated == 1
    assert [one["choice"] for one in exported()] == ["tie"]


def test_a_withdrawn_row_takes_its_stored_label_back(empty, bring, exported, pairs):
    bring(pairs(["chess"], status="approved"))
    imported = bring(pairs(["chess"], ["Bo"], status="rejected"))
    assert [one["annotator"] for one in exported()] == ["Ada"]
    assert "1 label was taken back" in " ".join(imported.notes)
    Studio.within(empty).undo_import(2)
    assert [one["annotator"] for one in exported()] == ["Ada", "Bo"]
    bring(pairs(["chess"], ["Bo"], status="rejected"))
    bring(pairs(["chess"], ["Bo"], status="approved"))
    assert [one["annotator"] for one in exported()] == ["Ada", "Bo"]


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        ([("a", "approved"), ("a", "withdrawn")], []),
        ([("a", "approved"), ("", "withdrawn")], []),
        ([("a", "rejected"), ("a", "approved")], ["a"]),
        ([("a", "approved"), ("b", "rejected")], ["a"]),
    ],
)
def test_a_withdrawn_row_takes_back_its_label_higher_up_the_file(
    bring, exported, pairs, rows, left
):
    bring([pairs(["chess"], ["Bo"], choice=choice, status=status)[0] for choice, status in rows])
    assert [one["choice"] for one in exported()] == left


def test_a_data_column_about_spam_withdraws_nothing(bring, exported, pairs):
    bring(pairs(["chess"], is_spam=True))
    assert [(one["choice"], one["is_spam"]) for one in exported()] == [("a", True)] * 2


def test_an_erased_person_does_not_come_back_with_their_file(empty, bring, exported, pairs, label):
    rows = pairs(["chess", "judo"])
    bring(rows)
    label(empty, "Cy", 2)
    download = exported()
    for name in ("Bo", "Cy"):
        people.erase(
            empty.study, empty.jobs, empty.queues.histories, empty.study.person_named(name)
        )
    assert "rows of 'Bo' were left out" in " ".join(bring(rows).notes)
    assert bring(download).added.erased == ["Bo", "Cy"]
    assert {one["annotator"] for one in exported()} == {"Ada"}
    assert bring(pairs(["yoga"], ["Bo"])).added.labels == 1
