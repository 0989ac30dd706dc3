import pytest

from annotation.display.templates import html
from annotation.runtime.jobs import Running
from fast_core.data import Progress


@pytest.mark.parametrize(
    ("kinds", "title"),
    [
        (["model"], "Getting the model ready"),
        (["prepare", "model"], "Getting features ready"),
    ],
)
def test_the_status_line_shows_the_job_that_is_most_missed(kinds, title):
    running = [Running(id=1, kind=kind, person_id=None) for kind in kinds]
    assert title in html("parts.status", running)


def test_somebody_who_waits_for_an_answer_sees_their_place_in_the_queue():
    step = Progress("Waiting for the model", remark="number 3 in the queue")
    assert "your turn: number 3 in the queue" in html("answers.starting", step)


def test_somebody_who_waits_for_the_download_sees_its_size_and_how_far_it_is():
    step = Progress("Downloading a model (1,478 MB)", 200e6, 1_478e6)
    assert "200 of 1,478 MB" in html("answers.starting", step)
