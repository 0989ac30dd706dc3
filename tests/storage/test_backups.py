import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from annotation import Studio
from annotation.answering import adapters
from annotation.comparison import results
from annotation.labelling.queues import Undo
from annotation.learning import profiles
from benchmarks.instruments.studies import store_click
from fast_core.errors import StudioError
from storage import backups, feedback, people
from storage import study as module
from storage.erasing import erase
from storage.study import BACKUPS, Study, faults

# One for each released format, written by that release. Add to them; never write one again.
FIXTURES = sorted(Path(__file__).parent.glob("formats/format-*.zip"))


def every_row(study):
    tables = study.rows("SELECT table_name FROM duckdb_tables()")
    return {table: study.rows(f"SELECT * FROM {table}") for (table,) in tables}


def adapter_files(study):
    folder = study.adapter_folder(study.value("SELECT id FROM adapters"))
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_todays_format_has_a_fixture():
    assert f"format-{len(module.migrations())}.zip" in [fixture.name for fixture in FIXTURES]


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_study_from_any_release_opens_whole_and_goes_on(fixture, tmp_path, open_space, label):
    """Its labels were made by a script, and its adapter has random weights on one layer."""
    zipfile.ZipFile(fixture).extractall(tmp_path / "old")
    space = open_space(tmp_path / "old")
    study = space.study
    ada = study.person_named("Ada")
    assert study.settings.title == "Fixture"
    assert faults(study) == []
    last_cards = space.queues.history(ada)[-3:]
    assert [(card.presentation.choice, card.presentation.comment) for card in last_cards] == [
        ("skip", ""),
        ("tie", "Both fine. Ünïcode ✓"),
        ("pick", ""),
    ]
    tuning = adapters.latest(study, ada)
    assert (tuning.preset, tuning.kept.number, tuning.out_of_date) == ("quick", 1, ())
    first = profiles.saved_weights(study, profiles.saved(study, ada.id, 1))[0]
    assert first.high - first.weight == pytest.approx(first.weight - first.low)
    assert (first.feature, first.sure) == ("Length", True)
    assert results.latest(study).sweep[0].method == "longer"
    assert space.queues.screen(ada).done == 11
    label(space, ada, 1)
    assert space.queues.screen(ada).done == 12


def test_stored_feedback_opens_whole(tmp_path, open_space):
    zipfile.ZipFile(Path(__file__).parent / "formats/format-9.zip").extractall(tmp_path)
    study = open_space(tmp_path).study
    user = study.person_named("user-1")
    ids = [entry.id for entry in feedback.entries(study, user.id)]
    given = feedback.whole(study, user.id, ids).values()
    assert [(one.kind, one.prompt[0].content, one.answers) for one in given] == [
        ("edit", "Tea?", ("Yes.", "Yes, with milk.")),
        ("thumb", "Tea?", ("Yes.",)),
        ("statement", "I'm végétarien.", ()),
    ]
    assert feedback.load_scores(study, user.id)[ids[0]][0].values.tolist() == [[1], [2]]
    assert [feature.name for feature in feedback.load_features(study, user.id)[0]] == ["Tea"]


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_an_import_into_any_release_can_be_undone_and_no_click_goes(fixture, tmp_path):
    zipfile.ZipFile(fixture).extractall(tmp_path)
    with Studio(tmp_path) as studio:
        others = studio.table().query("annotator != 'Imported script'").dropna(axis=1, how="all")
        removal = studio.undo_import(1)
        assert (removal.labels, removal.people, removal.questions) == (12, 1, 0)
        assert studio.table()[list(others)].to_csv(index=False) == others.to_csv(index=False)


def test_format_5_keeps_its_columns_and_edits(tmp_path):
    zipfile.ZipFile(Path(__file__).parent / "formats/format-5.zip").extractall(tmp_path)
    with Studio(tmp_path) as studio:
        last = studio.table().iloc[-1]
    assert (last["id"], last["model_b"], last["week"]) == ("q-1", "chatty", 3)
    assert last["prompt"] == "How do I cook rice so that it is not sticky?"


def test_format_6_keeps_what_undo_goes_back_to(tmp_path, open_space):
    zipfile.ZipFile(Path(__file__).parent / "formats/format-6.zip").extractall(tmp_path)
    space = open_space(tmp_path)
    person = space.study.person_named("Changeable")
    assert space.queues.history(person)[0].presentation.choice == "tie"
    assert (
        store_click(space.queues, person, Undo(space.queues.screen(person).last_turn)) == "restored"
    )
    assert space.queues.history(person)[0].presentation.comment == "First."


def test_format_7_keeps_consents_and_an_earned_code(tmp_path, open_space):
    zipfile.ZipFile(Path(__file__).parent / "formats/format-7.zip").extractall(tmp_path)
    space = open_space(tmp_path)
    consents = [row["consent"] for row in people.consent_records(space.study) if row["agreed_at"]]
    assert consents == ["We keep your labels.", "We publish your labels."]
    assert space.queues.screen(space.study.person_named("Paid")).completion.code == "DONE-7"


def test_a_backup_restores_every_row_and_file_and_the_folder_can_be_moved(tmp_path):
    backup = tmp_path / "it's.zip"
    backups.restore(FIXTURES[-1], tmp_path / "first")
    with closing(Study(tmp_path / "first")) as study:
        rows = every_row(study)
        files = adapter_files(study)
        assert str(backups.back_up(study, backup)).endswith(" and 1 adapter")
        with pytest.raises(StudioError, match="already exists"):
            backups.back_up(study, backup)
    assert backup.stat().st_mode & 0o077 == 0
    backups.restore(backup, tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    with closing(Study((tmp_path / "second").rename(tmp_path / "moved"))) as moved:
        assert every_row(moved) == rows
        assert "adapter_model.safetensors" in files
        assert adapter_files(moved) == files
        assert faults(moved) == []


def test_restoring_never_overwrites_and_a_bad_backup_leaves_nothing(tmp_path):
    whole = FIXTURES[-1].read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[:-200])
    (tmp_path / "flipped.zip").write_bytes(whole[:500] + bytes(50) + whole[550:])
    with zipfile.ZipFile(shutil.copy(FIXTURES[-1], tmp_path / "stray.zip"), "a") as stray:
        stray.writestr("../outside", "")
    causes = {"cut": "damaged", "flipped": "damaged", "stray": "not one that", "absent": "No such"}
    for name, cause in causes.items():
        with pytest.raises(StudioError, match=cause):
            backups.restore(tmp_path / f"{name}.zip", tmp_path / "new")
    assert {path.suffix for path in tmp_path.iterdir()} == {".zip"}
    with pytest.raises(StudioError, match="not empty"):
        backups.restore(FIXTURES[-1], tmp_path)


def test_of_two_backups_to_one_name_only_one_succeeds(study, tmp_path, monkeypatch):
    path = tmp_path / "backup.zip"
    copy_to = study.copy_to

    def let_another_finish_first(file):
        with closing(Study(tmp_path / "other", create=True)) as other:
            people.add(other, "Bo")
            backups.back_up(other, path)
        copy_to(file)

    monkeypatch.setattr(study, "copy_to", let_another_finish_first)
    with pytest.raises(StudioError, match="already exists"):
        backups.back_up(study, path)
    assert backups.restore(path, tmp_path / "restored").people == 1


@pytest.mark.parametrize(
    ("step", "refusal"), [("unpack_archive", "in use"), ("holding", "not empty")]
)
def test_of_two_restores_into_one_folder_the_one_that_succeeds_is_there(
    study, tmp_path, monkeypatch, step, refusal
):
    people.add(study, "Bo")
    backups.back_up(study, tmp_path / "bo.zip")
    folder = tmp_path / "restored"
    outcomes = []

    def restore(backup):
        try:
            outcomes.append(backups.restore(backup, folder))
        except StudioError as error:
            assert refusal in str(error)

    def after_another_restore(*arguments):
        monkeypatch.undo()
        restore(tmp_path / "bo.zip")
        return getattr(backups, step)(*arguments)

    monkeypatch.setattr(backups, step, after_another_restore)
    restore(FIXTURES[0])
    with closing(Study(folder)) as restored:
        assert outcomes == [backups.contents(restored)]
        assert faults(restored) == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bo.zip", "restored", "study"]


def test_a_restore_clears_away_one_that_was_killed(tmp_path):
    (tmp_path / "study.scratch/draft").mkdir(parents=True)
    (tmp_path / "study.scratch/draft/study.duckdb").write_text("Half")
    assert backups.restore(FIXTURES[-1], tmp_path).adapters == 1
    assert list((tmp_path / "study.scratch").iterdir()) == []


def test_a_backup_that_was_unzipped_by_hand_opens_whole(tmp_path):
    backups.restore(FIXTURES[-1], tmp_path / "first")
    with closing(Study(tmp_path / "first")) as study:
        backups.back_up(study, tmp_path / "backup.zip")
        files = adapter_files(study)
    shutil.unpack_archive(tmp_path / "backup.zip", tmp_path / "unzipped")
    with closing(Study(tmp_path / "unzipped")) as study:
        assert adapter_files(study) == files


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.99])
@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_database_is_called_damaged(tmp_path, damage, share):
    backups.restore(FIXTURES[-1], tmp_path / "study")
    file = tmp_path / "study" / "study.duckdb"
    whole = file.read_bytes()
    kept = int(share * len(whole))
    file.write_bytes(whole[:kept].ljust(0 if damage == "cut" else len(whole), b"x"))
    with pytest.raises(StudioError, match="is damaged or cut short"), Studio(file.parent) as studio:
        studio.backup(tmp_path / "backup.zip")
    assert not (tmp_path / "backup.zip").exists()


def test_a_migration_takes_a_backup_first_and_one_that_fails_changes_nothing(tmp_path, monkeypatch):
    folder = tmp_path / "study"
    backups.restore(FIXTURES[-1], folder)
    scripts = module.migrations()
    failing_script = "DELETE FROM labels; SELECT * FROM nowhere"
    monkeypatch.setattr(module, "migrations", lambda: [*scripts, failing_script])
    with pytest.raises(StudioError, match="Could not open"):
        Study(folder)
    monkeypatch.setattr(module, "migrations", lambda: scripts)
    saved = backups.restore(folder / f"{BACKUPS}/format-{len(scripts)}.zip", tmp_path / "saved")
    assert saved.labels > 10
    with closing(Study(folder)) as study:
        assert backups.contents(study) == saved
        erase(study, study.value("SELECT id FROM people WHERE name = 'Ada'"))
    assert not list((folder / BACKUPS).iterdir())
