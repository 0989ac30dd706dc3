import pytest

from annotation.labelling import people, queues
from annotation.learning import profiles, steps
from fast_core.errors import StudioError
from storage import jobs
from storage.people import by_secret


def test_typing_somebody_elses_name_makes_a_new_person(space, label):
    first = label(space, "Ada", 2)
    second = people.join(space, " Ada\n")
    assert (second.name, queues.history(space, second)) == ("Ada (2)", [])
    assert people.find(space, "ada") == first


@pytest.mark.parametrize("name", ["", " \x00 ", "x" * 61])
def test_a_name_must_be_short_and_visible(empty, name):
    with pytest.raises(StudioError, match="Type a name"):
        people.join(empty, name)


def test_an_unknown_name_gets_the_nearest_ones(empty):
    people.join(empty, "Amelia")
    with pytest.raises(StudioError, match="Try one of: 'Amelia'"):
        people.find(empty, "Amelie")


def test_a_reissued_link_replaces_the_old_one(empty):
    person = people.join(empty, "Ada")
    secret = people.reissue_link(empty, person)
    assert by_secret(empty.study, person.secret) is None
    assert by_secret(empty.study, secret).id == person.id


def test_erasing_leaves_no_byte_of_the_person_and_keeps_everybody_else(space, label):
    marks = ["Qzxwvname", "Qzxwvworker", "Qzxwvcomment"]
    other, person = label(space, "Bo", 3), people.join(space, marks[0], marks[1])
    showing = queues.place(space, person).card.showing
    queues.vote(space, person, showing.id, 0, "pick", 0, marks[2])
    profiles.profile(space, steps.analyse(space.work()), person)
    space.study.job_log(jobs.add(space.study, "tune", person.id)).write_text(marks[0])
    space.study.write(
        "INSERT INTO adapters VALUES ('abc', ?, 1, [], '', '', '', 0, '{}', now())", [person.id]
    )
    space.study.adapter_folder("abc").mkdir(parents=True)

    def found():
        everything = b"".join(
            file.read_bytes() for file in space.study.folder.rglob("*") if file.is_file()
        )
        return [mark for mark in marks if mark.encode() in everything]

    assert found() == marks
    space.study.rows("CHECKPOINT")
    assert "backups and exports still hold" in people.erase(space, person)
    assert found() == []
    assert not space.study.adapter_folder("abc").exists()
    for table in ("labels", "showings", "profiles", "adapters", "jobs"):
        assert space.study.rows(
            f"SELECT count(*) FROM {table} WHERE person_id = ?", [person.id]
        ) == [(0,)]
    with pytest.raises(StudioError, match="no longer"):
        queues.place(space, person)

    assert len(queues.history(space, label(space, other, 2))) == 5
    assert space.study.rows("SELECT count(*) = count(DISTINCT id) FROM labels") == [(True,)]
    assert people.join(space, "Cy").id > person.id
