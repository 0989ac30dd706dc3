from contextlib import closing

import pytest

from storage import people, settings
from storage import study as study_module
from storage.people import Completion
from storage.study import Study, now


@pytest.fixture
def old(tmp_path, monkeypatch):
    """An empty study of format 6. Close it, and it is upgraded when it is next opened."""
    scripts = study_module.migrations()
    with monkeypatch.context() as patch:
        patch.setattr(study_module, "migrations", lambda: scripts[:6])
        study = Study(tmp_path / "study", create=True)
    with closing(study):
        yield study


def work(study, name, choices):
    """Store a pair for each choice, as version 0.2.0 did. None is a pair left on screen."""
    person = people.add(study, name)
    for number, choice in enumerate(choices):
        pair = [2 * number + 1, 2 * number + 2]
        [(shown,)] = study.rows(
            "INSERT INTO showings (person_id, set_id, response_ids, reason, shown_at) "
            "VALUES (?, ?, ?, 'random', ?) RETURNING id",
            [person.id, number, pair, now()],
        )
        if choice:
            study.write(
                "INSERT INTO labels (person_id, showing_id, choice, comment, created_at) "
                "VALUES (?, ?, ?, '', ?)",
                [person.id, shown, choice, now()],
            )


def test_an_upgrade_keeps_each_consent_and_invents_no_time(old):
    people.add(old, "Ada", worker_id="W1")
    people.add(old, "Bo")
    old.write("UPDATE people SET consent = 'We keep your labels.' WHERE name = 'Ada'")
    old.close()
    with closing(Study(old.folder)) as study:
        assert [one.consent for one in people.annotators(study)] == ["We keep your labels.", None]
        [record] = people.consent_records(study)
        assert tuple(record) == people.CONSENT_FIELDS
        assert tuple(record.values()) == ("Ada", "W1", "We keep your labels.", None)


def test_an_upgrade_keeps_the_code_of_those_who_had_reached_it(old):
    work(old, "Finished", ["tie"] * 3)
    work(old, "Came back after the quota was raised", ["tie"] * 3 + [None])
    old.write(
        "UPDATE showings SET shown_at = shown_at + INTERVAL 1 HOUR "
        "WHERE id = (SELECT max(id) FROM showings)"
    )
    work(old, "Under way", ["tie", "tie", None])
    work(old, "Skipped to the end", ["tie"] + ["skip"] * 5)
    work(old, "Only joined", [])
    settings.change(old, quota=5, completion_code="DONE", completion_url="https://example.org/")
    old.close()
    with closing(Study(old.folder)) as study:
        earned = Completion("DONE", "https://example.org/")
        assert [one.completion for one in people.annotators(study)] == [earned] * 2 + [None] * 3
