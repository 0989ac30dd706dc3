from dataclasses import replace

import pytest

from fast_core.data import Message, Row, ask
from storage import exporting, imported_labels, importing, labels, people, questions
from storage.importing import Added

PICK_A = Row(ask("Tea?"), ("Yes.", "No."), "Zoë", "pick", 0, group="drinks")
PICK_B = replace(PICK_A, chosen_index=1)
CHAT = (Message("system", "Be kind."), Message("user", "'); DROP TABLE labels; --"))
ROWS = [
    PICK_A,
    Row(CHAT, ("one", "two", ""), "p02", "pick", 2, comment="odd"),
    Row(ask("Same?"), ("twin", "twin"), "p02", "pick", 1),
    Row(ask("Bad?"), ("x" * 200_000, "\x00"), "p02", "both_bad"),
    Row(ask("Skip?"), ("a", "b"), "p02", "skip"),
]


def current(study):
    return [row for row, _ in exporting.label_rows(study)]


def test_rows_come_back_exactly_and_importing_again_changes_nothing(study):
    assert importing.add_rows(study, ROWS) == Added(
        questions=5, responses=10, sets=4, grouped=0, people=2, labels=5, known=0, repeats=0
    )
    assert importing.add_rows(study, ROWS) == Added(
        questions=0, responses=0, sets=0, grouped=0, people=0, labels=0, known=5, repeats=0
    )
    assert current(study) == ROWS


def test_the_last_of_repeated_labels_counts_and_the_others_are_kept(study):
    swapped = replace(PICK_A, responses=("No.", "Yes."), chosen_index=1)
    assert importing.add_rows(study, [PICK_A, PICK_B, swapped]).repeats == 2
    assert current(study) == [swapped]
    assert study.rows("SELECT count(*) FROM labels") == [(3,)]


def test_the_last_import_has_the_last_word_and_says_what_it_replaced(study):
    importing.add_rows(study, [PICK_A])
    for row in (PICK_B, PICK_A, PICK_B, PICK_A):
        assert importing.add_rows(study, [row]).replaced == 1
        assert current(study) == [row]
    assert importing.add_rows(study, [PICK_A]) == Added(known=1)


def test_taking_a_name_early_does_not_get_you_its_imported_labels(study):
    squatter = people.add(study, "Zoë")
    importing.add_rows(study, [PICK_A])
    assert study.rows("SELECT count(*) FROM labels WHERE person_id = ?", [squatter.id]) == [(0,)]
    assert [row.annotator for row in current(study)] == ["Zoë (2)"]
    assert importing.add_rows(study, [PICK_A]).labels == 0
    assert importing.add_rows(study, current(study)).labels == 0


def test_an_import_that_fails_half_way_leaves_nothing(study, monkeypatch):
    monkeypatch.setattr(imported_labels, "_insert_labels", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        importing.add_rows(study, ROWS)
    assert questions.load(study).prompts == []
    assert people.annotators(study) == []


def test_labels_can_bring_groups_for_prompts_imported_earlier(study):
    importing.add_rows(study, [Row(PICK_A.prompt)])
    assert importing.add_rows(study, [PICK_A]).grouped == 1
    assert current(study) == [PICK_A]


def test_prompts_without_a_group_are_groups_of_their_own(study):
    groups = {"w": "1", "x": "1", "y": None, "z": None}
    rows = [Row(ask(text), ("a", "b"), group=group) for text, group in groups.items()]
    importing.add_rows(study, rows)
    assert questions.load(study).groups.tolist() == [0, 0, 0, 0, 1, 1, 2, 2]


def test_a_person_stored_under_an_id_with_decimals_keeps_their_labels(study):
    importing.add_rows(study, [replace(PICK_A, annotator="3.0")])
    added = importing.add_rows(study, [replace(PICK_A, annotator="3")])
    assert (added.people, added.labels, added.known) == (0, 0, 1)


def test_retired_built_in_questions_are_in_no_count_of_the_study(study):
    importing.add_rows(study, [PICK_A], author=questions.BUILT_IN)
    importing.add_rows(study, [replace(PICK_A, prompt=ask("Milk?")), Row(ask("Sugar?"))])
    questionnaire = questions.load(study)
    rows = exporting.question_rows(study, questionnaire)
    assert [row.prompt for row in rows] == [ask("Milk?"), ask("Sugar?")]
    [tally] = labels.tallies(study, questionnaire.ids[~questionnaire.asked].tolist()).values()
    assert (tally.labels, tally.in_study) == (2, 1)
