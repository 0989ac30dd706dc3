"""Take clicks from every door in rounds, so that a crowd shares the cost of each write and fit."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field

from annotation.labelling import limits
from annotation.labelling.queues import AfterClick, Click
from annotation.labelling.standing import Screen
from annotation.workspace import Workspace
from fast_core.data import Choice
from fast_core.errors import Busy
from storage.people import Person

Item = TypeVar("Item")
Reply = TypeVar("Reply")
# From one round's start to the next's, so that a crowd shares its costs. A few people never wait.
PAUSE_A_REQUEST = 0.01
LONGEST_PAUSE = 0.08
MOST_IN_A_ROUND = 64
MOST_WAITING = 128  # About a third of a second's work.
PATIENCE_SECONDS = 1.0  # For a round to begin, as when an import is holding up all writes.
CROWD = 8  # Clicks in one round, which is about a hundred a second. All other work then gives way.
DISK_FULL = "Saved, but the study's disk is now full. Try again once it has room."
# What the page is told of a click, where its own "Saved" would be untrue or not enough.
OUTCOMES = {
    "earlier stands": "Skipped. You answered this pair before, and that answer stands.",
    "undone": "✓ Undone",
    "restored": "✓ Undone: your earlier choice on that pair is back",
    "out of date": "Not saved: you had moved on in another tab or on another device.",
    "answered": "You had already answered or skipped that pair, so nothing was changed.",
}


@dataclass(frozen=True, eq=False)
class _Waiting(Generic[Item, Reply]):
    caller: Hashable
    request: Item
    reply: asyncio.Future[Reply | Exception]


class Batcher(Generic[Item, Reply]):
    """`serve` gets one request of each caller's, and gives a reply or an error for each."""

    def __init__(self, serve: Callable[[list[Item]], Sequence[Reply | Exception]]) -> None:
        self._serve = serve
        self._thread = ThreadPoolExecutor(1, "rounds")
        self._waiting: list[_Waiting[Item, Reply]] = []
        self._serving: asyncio.Task | None = None

    async def ask(self, caller: Hashable, request: Item) -> Reply:
        """Wait for the reply. If this raises `Busy`, the request was not served, and never is."""
        if len(self._waiting) >= MOST_WAITING:
            raise Busy
        loop = asyncio.get_running_loop()
        waiting: _Waiting[Item, Reply] = _Waiting(caller, request, loop.create_future())
        self._waiting.append(waiting)
        if self._serving is None or self._serving.done():
            self._serving = loop.create_task(self._serve_all())
        patience = loop.call_later(PATIENCE_SECONDS, self._turn_away, waiting)
        reply = await asyncio.shield(waiting.reply)
        patience.cancel()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _turn_away(self, waiting: _Waiting[Item, Reply]) -> None:
        if waiting in self._waiting:
            self._waiting.remove(waiting)
            waiting.reply.set_result(Busy())

    async def _serve_all(self) -> None:
        loop = asyncio.get_running_loop()
        while taken := self._next_round():
            started = time.monotonic()
            requests = [waiting.request for waiting in taken]
            try:
                replies = await loop.run_in_executor(self._thread, self._serve, requests)
            except Exception as error:
                replies = [error] * len(taken)
            for waiting, reply in zip(taken, replies, strict=True):
                waiting.reply.set_result(reply)
            crowd = len(taken) + len(self._waiting) - 1
            pause = min(crowd * PAUSE_A_REQUEST, LONGEST_PAUSE)
            await asyncio.sleep(started + pause - time.monotonic())

    def _next_round(self) -> list[_Waiting[Item, Reply]]:
        first_of_each: dict[Hashable, _Waiting[Item, Reply]] = {}
        for waiting in self._waiting:
            first_of_each.setdefault(waiting.caller, waiting)
        taken = list(first_of_each.values())[:MOST_IN_A_ROUND]
        self._waiting = [waiting for waiting in self._waiting if waiting not in taken]
        return taken


class VoteBody(BaseModel):
    presentation: int
    turn: int
    choice: Choice
    chosen_index: int | None = None
    comment: str = ""
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


def for_the_page(
    draw_screen: Callable[[Screen], dict[str, Any]],
) -> Callable[[AfterClick], dict[str, Any]]:
    """The reply that `label.js` expects."""

    def draw(after: AfterClick) -> dict[str, Any]:
        reply = {"saved": after.outcome != "out of date", "said": OUTCOMES.get(after.outcome)}
        return reply | (draw_screen(after.next) if after.next else {"error": DISK_FULL})

    return draw


class Voting:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._rounds = Batcher(self._serve)
        self._rate = limits.Rate(
            limits.VOTES_A_MINUTE, "Not saved, as you are voting faster than anybody can read"
        )

    async def click(
        self, person: Person, click: Click, draw: Callable[[AfterClick], Reply]
    ) -> Reply:
        """Store a click, and return its reply, which is drawn away from the event loop."""
        self._rate.count(person.id)
        return await self._rounds.ask(person.id, (person, click, draw))

    def _serve(self, clicks: list[tuple[Person, Click, Callable]]) -> list[Any]:
        space = self._space
        if len(clicks) >= CROWD:
            space.clicks.note_crowd()
            space.host.worker.give_way()
        with space.clicks.serving():
            served = space.queues.serve({person: click for person, click, _ in clicks})
        return [
            after if isinstance(after, Exception) else draw(after)
            for (_, _, draw), after in zip(clicks, served, strict=True)
        ]
