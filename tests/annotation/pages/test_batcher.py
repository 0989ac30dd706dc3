import asyncio
import threading

import pytest

from annotation.pages import voting
from annotation.pages.voting import Batcher
from fast_core.errors import Busy, StudioError


class Desk:
    """Doubles each number, and refuses zero. Its first round lasts until `go_on` is set."""

    def __init__(self):
        self.served = []
        self.go_on = threading.Event()

    def __call__(self, numbers):
        self.served.append(numbers)
        assert self.go_on.wait(30)
        return [2 * number or StudioError("Zero.") for number in numbers]


def behind_a_slow_round(requests, until_refused=0):
    """Send these (caller, number) while a round is under way. Returns replies, and the rounds."""
    desk = Desk()

    async def send():
        queue = Batcher(desk)
        first = asyncio.create_task(queue.ask("first", 100))
        while not desk.served:
            await asyncio.sleep(0.001)
        asked = [asyncio.create_task(queue.ask(*request)) for request in requests]
        await asyncio.sleep(0)
        while sum(task.done() for task in asked) < until_refused:
            await asyncio.sleep(0.001)
        desk.go_on.set()
        assert await first == 200
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(send()), desk.served[1:]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(voting, "PATIENCE_SECONDS", 30)


def test_requests_that_wait_together_share_a_round_but_one_callers_keep_their_order():
    replies, served = behind_a_slow_round([("Ada", 1), ("Ada", 2), ("Bo", 0), ("Cy", 3)])
    assert served == [[1, 0, 3], [2]]
    assert [str(reply) for reply in replies] == ["2", "4", "Zero.", "6"]


def test_past_its_capacity_a_request_is_told_busy_at_once_and_is_never_served(monkeypatch):
    monkeypatch.setattr(voting, "MOST_WAITING", 2)
    replies, served = behind_a_slow_round([("Ada", 1), ("Bo", 2), ("Cy", 3)], until_refused=1)
    assert served == [[1, 2]]
    assert isinstance(replies[2], Busy)


def test_a_request_does_not_wait_long_behind_a_round_that_is_stuck(monkeypatch):
    monkeypatch.setattr(voting, "PATIENCE_SECONDS", 0.02)
    [reply], served = behind_a_slow_round([("Ada", 1)], until_refused=1)
    assert served == []
    assert isinstance(reply, Busy)
