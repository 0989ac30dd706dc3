from contextlib import ExitStack

import httpx
import pytest

from annotation.labelling import limits
from benchmarks.room import Annotator


@pytest.fixture
def url(space, serve, monkeypatch):
    monkeypatch.setattr(limits, "JOINS_A_MINUTE", 2)
    monkeypatch.setattr(limits, "VOTES_A_MINUTE", 3)
    return f"{serve(space).url}/"


def test_past_a_rate_the_caller_is_refused_and_nobody_else(url, space):
    ada, bo = Annotator.join(url, "Ada"), Annotator.join(url, "Bo")
    refused = httpx.post(f"{url}api/join", json={"name": "Cy"})
    assert refused.status_code == 429 and "2 a minute" in refused.json()["error"]
    assert [ada.vote().get("error", "")[:9] for _ in range(4)] == ["", "", "", "Not saved"]
    assert bo.vote()["saved"] and space.study.rows("SELECT count(*) FROM labels") == [(4,)]


def test_a_rate_starts_again_after_a_minute_however_often_it_refused(monkeypatch):
    clock = [0]
    monkeypatch.setattr(limits.time, "monotonic", lambda: clock[0])
    rate = limits.Rate(1, "No")
    rate.count("Ada")
    clock[0] = 59
    with pytest.raises(limits.TooMany):
        rate.count("Ada")
    clock[0] = 61
    rate.count("Ada")


def test_a_huge_or_deeply_nested_request_is_refused_and_not_echoed(url):
    def post(content):
        return httpx.post(
            f"{url}api/join", content=content, headers={"content-type": "application/json"}
        )

    assert (
        post(iter([b" " * 100_000] * 11)).status_code == 413
    )  # In chunks, so with no length declared.
    assert post(b"[" * 100_000).status_code == 400
    wrong = post(b'{"name": ' + b"[" * 400 + b"]" * 400 + b"}")
    assert (wrong.status_code, wrong.json()) == (
        422,
        {"error": "name: Input should be a valid string."},
    )


def test_answers_under_way_are_limited_for_each_person_and_in_all():
    answering = limits.Answering()
    with ExitStack() as waiting:
        for person in range(limits.ANSWERS_IN_ALL // limits.ANSWERS_A_PERSON):
            for _ in range(limits.ANSWERS_A_PERSON):
                waiting.enter_context(answering.place(person))
            with pytest.raises(limits.TooMany):
                waiting.enter_context(answering.place(person))
        with pytest.raises(limits.TooMany):
            waiting.enter_context(answering.place(99))
    with answering.place(0):
        pass
