import time

import pytest

from annotation import Studio
from annotation.answering import adapters, tuning_jobs
from fast_core.data import Progress, ask, silent
from fast_core.errors import Cancelled, StudioError
from storage import jobs
from storage.study import ADAPTERS


def start_tuning(space, person, until):
    """Start a job, and return it once its stage has these words."""
    job = tuning_jobs.start(space, space.client(), person, "quick")
    while until not in job.progress.stage:
        assert not job.outcome.done()
        time.sleep(0.02)
    return job


def test_tuning_can_be_interrupted_cancelled_killed_and_still_finish(
    toy_space, label, brief, long_runs
):
    space = toy_space
    study = space.study
    person = label(space, "Ada", 12, brief)
    typed = ask("How do I make tea?")

    job = start_tuning(space, person, until="training")
    with pytest.raises(StudioError, match="already under way"):
        tuning_jobs.start(space, space.client(), person, "quick")
    space.host.worker._process.kill()
    with pytest.raises(StudioError, match="worker stopped"):
        job.follow(silent)
    assert study.checkpoint_folder(person.id).exists()

    job = start_tuning(space, person, until="training")
    space.jobs.cancel(job)
    assert isinstance(job.outcome.exception(), Cancelled)
    assert jobs.latest(study, "tune", person.id).state == "cancelled"
    assert adapters.latest(study, person) is None
    assert tuning_jobs.resume(space) == []

    job = start_tuning(space, person, until="training")
    assert Studio.within(space).generate("Ada", typed[-1].content, "steered").route == "steered"
    assert not job.outcome.done()  # The typed prompt did not wait for it.
    tuning = job.follow(silent)
    assert len(tuning.rounds) == 3
    assert tuning.out_of_date == ()
    assert "Round 2 of 2: training" in study.job_log(job.id).read_text()
    assert [path.suffix for path in (study.folder / ADAPTERS).iterdir()] == [""]

    label(space, person, 1, brief)
    answer = Studio.within(space).generate("Ada", typed[-1].content, "adapter")
    assert "out of date" in answer.how


def test_a_job_that_waits_for_the_features_can_be_cancelled(counted, label):
    person = label(counted, "Ada", 2)
    with counted.caches.preparing(silent):
        job = start_tuning(counted, person, until="Waiting for the features")
        counted.jobs.cancel(job)
    assert isinstance(job.outcome.exception(), Cancelled)


def test_a_job_left_by_a_stopped_app_is_marked_as_failed(empty, open_space):
    jobs.add(empty.study, "tune", 7)
    empty.close()
    reopened = open_space(empty.study.folder)
    assert jobs.latest(reopened.study, "tune", 7).state == "failed"


def test_a_queued_job_that_is_cancelled_and_one_that_the_app_stops_each_say_so(empty):
    def until_stopped(report):
        while True:
            report(Progress("Working"))
            time.sleep(0.01)

    running, queued = [empty.jobs.submit("model", until_stopped) for _ in range(2)]
    empty.jobs.cancel(queued)
    with pytest.raises(Cancelled, match=r"^Cancelled\.$"):
        queued.follow(silent)
    empty.jobs.close()
    with pytest.raises(StudioError, match="The app stopped"):
        running.follow(silent)
