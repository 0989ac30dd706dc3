from concurrent.futures import ThreadPoolExecutor

import pytest

from annotation.labelling import people
from annotation.labelling.queues import Vote
from annotation.learning import profiles
from annotation.learning.person_fit import Fitted
from benchmarks.instruments.studies import store_click
from fast_core.errors import StudioError
from storage import jobs
from storage.people import Completion, add_completion, add_consent, annotators, by_secret


@pytest.mark.parametrize("typed", ["Ada", " Ada\n", "ADA", "A\u200bda", "Ada \u2060"])
def test_a_name_that_is_taken_is_refused(empty, typed):
    first = people.join(empty.study, "Ada")
    with pytest.raises(StudioError, match="already called"):
        people.join(empty.study, typed)
    assert annotators(empty.study) == [first]
    assert empty.study.person_named("ada") == first


def test_names_that_differ_by_a_vowel_sign_or_a_space_are_not_the_same(empty):
    names = ["राम", "रमा", "Ana Bel", "Anabel", "Zoe", "Zoë"]
    assert [people.join(empty.study, name).name for name in names] == names


@pytest.mark.parametrize("name", ["", " \x00 ", "\u200b\u200d", "\u3164", "x" * 61])
def test_a_name_must_be_short_and_visible(empty, name):
    with pytest.raises(StudioError, match="Type a name"):
        people.join(empty.study, name)


def test_an_unknown_name_gets_the_nearest_ones(empty):
    people.join(empty.study, "Bo")
    people.join(empty.study, "Amelia")
    with pytest.raises(StudioError, match=r"Try one of: 'Amelia'\."):
        empty.study.person_named("Amelie")


def test_a_reissued_link_replaces_the_old_one(empty):
    person = people.join(empty.study, "Ada")
    secret = people.reissue_link(empty.study, person)
    assert by_secret(empty.study, person.secret) is None
    assert by_secret(empty.study, secret).id == person.id


def test_erasing_leaves_no_byte_of_the_person_and_keeps_everybody_else(space, label):
    study = space.study
    name, worker_id, comment = marks = ["Qzxwvname", "Qzxwvworker", "Qzxwvcomment"]
    other = label(space, "Bo", 3)
    person = people.join(study, name, worker_id)
    presentation = space.queues.screen(person).card.presentation
    store_click(space.queues, person, Vote(presentation.id, 0, "pick", 0, comment))
    profiles.profile(study, Fitted.of(study, space.analyse(space.client()), person))
    add_consent(study, person.id, "We keep your labels.")
    add_completion(study, person.id, Completion("DONE", ""))
    job_log = study.job_log(jobs.add(study, "tune", person.id))
    job_log.parent.mkdir(exist_ok=True)
    job_log.write_text(name)
    study.write(
        "INSERT INTO adapters VALUES ('abc', ?, 1, [], '', '', '', 0, '{}', now())", [person.id]
    )
    study.adapter_folder("abc").mkdir(parents=True)

    def marks_on_disk():
        files = [path for path in study.folder.rglob("*") if path.is_file()]
        everything = b"".join(file.read_bytes() for file in files)
        return [mark for mark in marks if mark.encode() in everything]

    assert marks_on_disk() == marks
    study.rows("CHECKPOINT")
    note = people.erase(study, space.jobs, space.queues.histories, person)
    assert "backups and exports still hold" in note
    assert marks_on_disk() == []
    assert not study.adapter_folder("abc").exists()
    for table in (
        "labels",
        "presentations",
        "profiles",
        "adapters",
        "jobs",
        "consents",
        "completions",
    ):
        assert study.rows(f"SELECT * FROM {table} WHERE person_id = ?", [person.id]) == []
    with pytest.raises(StudioError, match="no longer"):
        space.queues.screen(person)

    label(space, other, 2)
    assert len(space.queues.history(other)) == 5
    assert study.value("SELECT count(*) = count(DISTINCT id) FROM labels")
    assert people.join(study, "Cy").id > person.id


def test_a_join_that_is_sent_again_makes_one_person(empty):
    with ThreadPoolExecutor(4) as threads:
        joined = set(threads.map(lambda _: people.join(empty.study, "Ada", attempt="k"), range(4)))
    assert [person.name for person in joined] == ["Ada"]
    with pytest.raises(StudioError, match="already called"):
        people.join(empty.study, "Ada", attempt="other")


def test_a_worker_id_resumes_its_place_unless_the_study_forbids_it(empty):
    first = people.join(empty.study, "W1", "W1 ")
    empty.study.change_settings(open=False)  # They may be back for their code.
    with pytest.raises(people.AlreadyJoined) as refused:
        people.join(empty.study, "", " W1\n")
    assert refused.value.person == first
    empty.study.change_settings(open=True, resume_workers=False)
    assert people.join(empty.study, "Wanda", "W1").id != first.id


@pytest.mark.parametrize("unfilled", ["{{%PROLIFIC_PID%}}", "${workerId}", "[ID]"])
def test_a_placeholder_is_not_taken_for_a_worker_id(empty, unfilled):
    with pytest.raises(StudioError, match="where your worker id should be"):
        people.join(empty.study, "Ada", unfilled)
    assert people.join(empty.study, "Ada", "{3f2a-77}").worker_id == "{3f2a-77}"
