import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import Event

import psutil
import pytest

from annotation.runtime import tasks
from annotation.runtime.wire import Finished
from annotation.runtime.worker import Call, Link, Priority
from annotation.runtime.worker_process import Batch
from fast_core.data import Decoding, Drafts, Sample, ask, silent
from fast_core.errors import StudioError


def write(*texts, model="model", adapter=None, tokens=8, seed=0, rows=4):
    requests = [(ask(text), adapter) for text in texts]
    return Call(
        tasks.Write(model, requests, Decoding(max_tokens=tokens), seed, rows), int(Priority.TYPED)
    )


@pytest.mark.parametrize(
    "other",
    [
        write("How?", model="another"),
        write("How?", tokens=9),
        write("How?", rows=0),
        write(*["How?"] * 4),
        replace(write("How?"), priority=Priority.IDLE),
        Call(tasks.DescribeMachine(), Priority.TYPED),
    ],
)
def test_only_calls_that_differ_in_prompt_adapter_and_seed_join(other):
    batch = Batch(0, write("Why?"))
    assert not batch.admit(1, other)
    assert batch.admit(2, write("How?", adapter="ada", seed=5))
    assert batch.task.row_seeds == [0, 5]
    assert batch.task.requests == [(ask("Why?"), None), (ask("How?"), "ada")]


def test_each_caller_sees_their_own_drafts_and_waits_for_no_other():
    batch = Batch(7, write("Why?", "Why not?"))
    batch.admit(9, write("How?"))
    ended, going, theirs = Sample("So.", True), Sample("As", False), Sample("Thus.", True)
    assert list(batch.split(Drafts("Writing", samples=(ended, going, theirs)))) == [
        (7, Drafts("Writing", samples=(ended, going))),
        (9, Finished([theirs])),
    ]
    assert list(batch.split(Finished([ended, going, theirs]))) == [(7, Finished([ended, going]))]


@pytest.fixture
def queued(kept_worker, toy, monkeypatch):
    """queued(calls): the calls' futures. They all wait for one answer, which is then cancelled."""

    def run(calls, report_of=lambda call: silent):
        writing = Event()
        sent = []
        steps_since = itertools.count(-1)
        send = Link.send

        def note(*arguments):
            send(*arguments)
            sent.append(arguments)

        def until_all_wait(progress):
            if isinstance(progress, Drafts):
                writing.set()
            if len(sent) > len(calls) and next(steps_since) > 0:  # They have heard their places.
                raise StudioError("Cancelled.")

        monkeypatch.setattr(Link, "send", note)
        with ThreadPoolExecutor(len(calls) + 1) as threads:
            threads.submit(
                kept_worker.call, write("Long?", model=toy, tokens=9_000), until_all_wait
            )
            assert writing.wait(120)
            return [threads.submit(kept_worker.call, call, report_of(call)) for call in calls]

    return run


def test_people_who_wait_together_get_the_answers_they_would_get_alone(queued, kept_worker, toy):
    calls = [write(text, model=toy, seed=len(text)) for text in ("Why?", "How so?", "Is it?")]
    together = [future.result() for future in queued(calls)]
    assert together == [kept_worker.call(call, silent) for call in calls]
    assert len({answer.text for [answer] in together}) == 3


def test_one_persons_damaged_adapter_fails_their_answer_alone(queued, toy, tmp_path):
    damaged, sound = queued(
        [write("Why?", model=toy, adapter=str(tmp_path)), write("?", model=toy)]
    )
    assert "damaged" in str(damaged.exception())
    assert sound.result()[0].tokens == 8


def test_somebody_who_asks_last_goes_before_anothers_second_question_and_hears_their_place(
    queued, toy
):
    calls = [
        replace(write("Why?", model=toy, tokens=tokens), person=person)
        for tokens, person in [(1, 101), (2, 101), (3, 101), (4, 102)]
    ]
    heard = {}

    def listener(call):
        def listen(progress):
            if progress.stage == "Waiting for the model" and progress.remark:
                heard.setdefault(call.person, set()).add(progress.remark)

        return listen

    for future in queued(calls, listener):
        future.result()
    assert heard[102] <= {"you are next", "number 2 in the queue"}
    assert heard[101] & {"number 2 in the queue", "number 3 in the queue"}


@pytest.mark.skipif(sys.platform != "linux", reason="only there has a thread its own priority")
def test_the_worker_gives_way_for_one_task_and_the_next_starts_afresh(kept_worker, toy):
    def is_idle():
        for thread in psutil.Process(kept_worker._process.pid).threads():
            with suppress(ProcessLookupError):  # It has just ended.
                if os.sched_getscheduler(thread.id) == os.SCHED_IDLE:
                    return True
        return False

    def give_way(progress):
        kept_worker.give_way()
        if is_idle():
            raise StudioError("It has given way.")

    with pytest.raises(StudioError, match="given way"):
        kept_worker.call(write("Long?", model=toy, tokens=9_000), give_way)
    for _ in range(2):  # The first may start before the last message to give way has come.
        kept_worker.call(write("Short?", model=toy), silent)
    deadline = time.monotonic() + 30  # On a busy machine, an idle thread is slow even to exit.
    while is_idle() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_idle()
