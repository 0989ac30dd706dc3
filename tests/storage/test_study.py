import re
from contextlib import closing

import duckdb
import pytest

from fast_core.data import Row, ask
from fast_core.errors import StudioError
from storage import backups, erasing, importing, people, settings
from storage import study as study_module
from storage.study import Study, faults


def test_a_missing_study_is_not_created_by_looking_for_it(tmp_path):
    with pytest.raises(StudioError, match="no study in"):
        Study(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()


def test_a_study_has_one_holder_at_a_time(tmp_path):
    with closing(Study(tmp_path, create=True)), pytest.raises(StudioError, match="in use"):
        Study(tmp_path)
    Study(tmp_path).close()


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (tmp_path / "study.duckdb").write_text("not a database" * 1000)
    with pytest.raises(StudioError, match="is damaged"):
        Study(tmp_path)
    assert (tmp_path / "study.duckdb").read_text() == "not a database" * 1000


def test_an_older_study_is_migrated_with_its_rows(tmp_path, monkeypatch):
    scripts = study_module.migrations()
    with monkeypatch.context() as patch:
        patch.setattr(study_module, "migrations", lambda: scripts[:1])
        with closing(Study(tmp_path, create=True)) as old:
            people.add(old, "Ada")
    with closing(Study(tmp_path)) as study:
        assert study.rows("SELECT max(version) FROM migrations") == [(len(scripts),)]
        assert [person.name for person in people.annotators(study)] == ["Ada"]


def test_a_newer_study_is_refused_untouched(tmp_path):
    with closing(Study(tmp_path, create=True)) as study:
        study.write("INSERT INTO migrations VALUES (999, now())")
    before = (tmp_path / "study.duckdb").read_bytes()
    with pytest.raises(StudioError, match="Upgrade"):
        Study(tmp_path)
    assert (tmp_path / "study.duckdb").read_bytes() == before


def test_a_transaction_that_fails_leaves_nothing(study):
    with pytest.raises(duckdb.Error), study.transaction() as cursor:
        cursor.execute("INSERT INTO settings VALUES ('quota', '5')")
        cursor.execute("SELECT * FROM no_such_table")
    assert settings.load(study).quota == 0


def test_every_whole_number_setting_refuses_a_fraction(study):
    before = settings.load(study)
    whole = [name for name, value in vars(before).items() if type(value) is int]
    assert "quota" in whole
    for name in whole:
        with pytest.raises(StudioError, match=f"{name}: it needs a whole number"):
            settings.change(study, title="New", **{name: 2.5})
    assert settings.load(study) == before


@pytest.mark.parametrize(
    "change", [{"quota": -1}, {"quota": None}, {"show": "both"}, {"seed": 2**40}]
)
def test_a_bad_setting_is_named_and_nothing_changes(study, change):
    with pytest.raises(StudioError, match=f"^{next(iter(change))}: "):
        settings.change(study, title="New", **change)
    assert settings.load(study) == settings.Settings()


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("DELETE FROM presentations", "labels belong to no presentation: 1"),
        ("DELETE FROM people", "presentations belong to nobody: 1"),
        ("DELETE FROM responses", "shown responses are missing: 2"),
        ("DELETE FROM questions", "responses belong to no question: 2"),
        ("INSERT INTO labels FROM labels", "label ids are used twice: 1"),
    ],
)
def test_each_fault_is_found(study, damage, fault):
    importing.add_rows(study, [Row(ask("Tea?"), ("Yes.", "No."), choice="tie")])
    assert faults(study) == []
    study.write(damage)
    assert faults(study) == [fault]


@pytest.mark.parametrize("name", ["a#b%20c d", "日本語 Ünï", "[a]*{b,c}", 'it\'s "so"', "md:x"])
def test_a_study_works_under_an_awkward_name(tmp_path, name):
    with closing(Study(tmp_path / name, create=True)) as study:
        people.add(study, "Ada")
        erasing.erase(study, people.add(study, "Bo").id)
        (tmp_path / "why?").mkdir()
        backups.back_up(study, tmp_path / "why?" / "b?.zip")
    assert backups.restore(tmp_path / "why?" / "b?.zip", tmp_path / name / name).people == 1


@pytest.mark.parametrize(
    ("name", "cause"), [("why?", 'a "?"'), ("a\\b", 'a "\\"'), ("caf\udce9", "not UTF-8")]
)
def test_a_path_that_the_database_cannot_save_under_is_refused_by_name(tmp_path, name, cause):
    with pytest.raises(StudioError, match=re.escape(cause)):
        Study(tmp_path / name / "study", create=True)
    assert list(tmp_path.iterdir()) == []


def test_duckdb_still_cannot_save_under_a_question_mark(tmp_path):
    """It puts ".wal" before the first one. When this fails, such a path can be allowed."""
    (tmp_path / "why?").mkdir()
    with duckdb.connect(tmp_path / "why?" / "d") as database, pytest.raises(duckdb.Error):
        database.execute("CREATE TABLE numbers AS SELECT 1")
