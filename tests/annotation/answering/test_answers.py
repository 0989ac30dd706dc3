import time
from dataclasses import replace

import pytest

from annotation.answering import adapters, answers, blind_test, pool, sliders
from annotation.labelling import people
from annotation.learning import candidates, steps
from annotation.operations import demo, transfer
from annotation.runtime.worker import Priority
from fast_core.data import Row, ask, silent
from fast_core.errors import Cancelled, StudioError
from fast_core.tuning.presets import PRESETS
from storage import jobs


def brief(text):
    return -len(text)


def wait_for_stage(job, words):
    while words not in job.progress.stage:
        assert not job.outcome.done()
        time.sleep(0.02)


def test_sliders_change_the_pools_answer_and_keep_what_was_learned(space, label):
    person, analysis = label(space, "Ada", 12, brief), steps.analyse(space.work())

    def length():
        return sum(
            len(sliders.preview(space, analysis, person, number).personal.text)
            for number in range(2)
        )

    short, slider = length(), sliders.sliders(space, analysis, person)[0]
    sliders.correct(space, person, {slider.key: 3.0})
    moved = sliders.sliders(space, analysis, person)[0]
    assert (moved.feature, moved.learned, moved.value) == ("Length", slider.learned, 3.0)
    assert length() > 1.5 * short
    sliders.reset(space, person)
    assert length() == short


def test_a_blind_test_counts_each_prompt_once(space, label):
    person, analysis = label(space, "Ada", 12, brief), steps.analyse(space.work())
    outcomes = []
    while trial := blind_test.standing(space, analysis, person).trial:
        assert (
            blind_test.standing(space, analysis, person).trial == trial
        )  # A reload keeps the sides.
        assert trial.prompt not in pool.open_and_blind(analysis.scored)[0]
        outcomes.append(1.0 if outcomes else 0.5)
        blind_test.answer(
            space, person, trial.id, trial.personal_index if outcomes[-1] == 1 else None
        )
        blind_test.answer(space, person, trial.id, 1 - trial.personal_index)
    standing = blind_test.standing(space, analysis, person)
    assert standing.taken + standing.same == len(pool.open_and_blind(analysis.scored)[1]) == 4
    assert (
        standing.wins.low
        < standing.wins.value
        == sum(outcomes) / len(outcomes)
        < standing.wins.high
    )


def test_every_route_answers_and_says_what_made_it(space, label):
    person, work = label(space, "Ada", 12, brief), space.work()
    analysis, typed = steps.analyse(work), ask("How do I make tea?")

    def write(prompt, route=None):
        return answers.write(work, analysis, person, prompt, route)[0]

    with pytest.raises(StudioError, match="no adapter yet"):
        write(typed, "adapter")
    made = [write(pool.prompts(analysis.scored)[0]), write(typed), write(typed, "best-of-n")]
    assert [answer.route for answer in made] == ["pool", "steered", "best-of-n"]
    assert all(
        answer.text and f"{space.options.model} on {work.machine}" in answer.caption
        for answer in made
    )
    assert write(ask("word " * 3000)).prompt_cut


def test_tuning_can_be_interrupted_cancelled_killed_and_still_finish(
    space, label, toy, monkeypatch
):
    monkeypatch.setitem(
        PRESETS, "quick", replace(PRESETS["quick"], epochs=50)
    )  # So that a toy can be caught training.
    space.options = replace(space.options, model=toy)
    person, work = label(space, "Ada", 12, brief), space.work()

    job = adapters.start(work, person, "quick")
    with pytest.raises(StudioError, match="already under way"):
        adapters.start(work, person, "quick")
    wait_for_stage(job, "training")
    space.worker._process.kill()
    with pytest.raises(StudioError, match="worker stopped"):
        job.follow(silent)

    job = adapters.start(work, person, "quick")
    wait_for_stage(job, "training")
    space.jobs.cancel(job)
    assert isinstance(job.outcome.exception(), Cancelled)
    assert (jobs.latest(space.study, "tune", person.id).state, adapters.latest(space, person)) == (
        "cancelled",
        None,
    )

    job = adapters.start(work, person, "quick")
    wait_for_stage(job, "training")
    urgent, typed = space.work(priority=Priority.TYPED), ask("How do I make tea?")
    assert answers.write(urgent, space.analysis, person, typed, None)[0].route == "steered"
    assert not job.outcome.done()  # The typed prompt did not wait for it.
    tuning = job.follow(silent)
    assert (len(tuning.rounds), tuning.out_of_date) == (3, ())
    assert "Round 2 of 2: training" in space.study.job_log(job.id).read_text()
    assert [path.suffix for path in (space.study.folder / "adapters").iterdir()] == [""]

    label(space, person, 1, brief)
    [answer] = answers.write(urgent, space.analysis, person, typed, None)
    assert (answer.route, "out of date" in answer.how) == ("adapter", True)


def test_a_job_that_waits_for_the_features_can_be_cancelled(space, label):
    with space.preparing:
        job = adapters.start(space.work(), label(space, "Ada", 2))
        wait_for_stage(job, "Waiting for the features")
        space.jobs.cancel(job)
    assert isinstance(job.outcome.exception(), Cancelled)


def test_a_job_left_by_a_stopped_app_is_marked_as_failed(empty, open_space):
    jobs.add(empty.study, "tune", 7)
    empty.close()
    assert jobs.latest(open_space(empty.study.folder).study, "tune", 7).state == "failed"


def test_the_model_writes_varied_responses_for_prompts_alone(empty):
    transfer.add_rows(empty, [Row(ask("Why is the sky blue?")), Row(ask("Tea?"), ("Yes.", "No."))])
    assert candidates.write_missing(empty.work()) == 1
    written, given = empty.questionnaire.questions
    assert len(written.responses) >= 3 and given.responses == ("Yes.", "No.")
    assert empty.questionnaire.authors[-1].startswith(empty.options.model)
    assert candidates.write_missing(empty.work()) == 0


def test_a_demo_is_never_empty_needs_no_network_and_keeps_old_rooms(space, label, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    demo.prepare(space.work())

    def room():
        return demo.room(space, steps.analyse(space.work()))

    assert room().simulated.tolist() == [True] * 6
    assert space.analysis.population.people == {}  # Simulated people teach real ones nothing.
    guest = label(space, "Rude name", 3)
    people.set_name_hidden(space, guest, True)
    found = room()
    assert demo.cards(space.analysis, found)[0].name == f"Guest {guest.id}"
    demo.reset(space)
    assert len(room().names) == 6
    assert len(space.analysis.own(guest.id)) == 3
