"""The routes of the labelling screen.

A click goes through a route of its own rather than a Gradio event, so that the browser can tell a
saved label from a lost one and send it again.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Body, Depends, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from annotation import demo, importing
from annotation.display.templates import html
from annotation.labelling import limits, people
from annotation.labelling.people import AlreadyJoined
from annotation.labelling.queues import AfterClick, Click, Undo, Vote
from annotation.labelling.standing import Card, Screen
from annotation.pages.access import Caller, Site
from fast_core.data import Choice
from fast_core.errors import Busy, StudioError
from storage.people import Person

Item = TypeVar("Item")
Reply = TypeVar("Reply")

# From one round's start to the next's, so that a crowd shares its costs. A few people never wait.
PAUSE_A_REQUEST = 0.01
LONGEST_PAUSE = 0.08
MOST_IN_A_ROUND = 64
MOST_WAITING = 128  # About a third of a second's work.
PATIENCE_SECONDS = 1.0  # For a round to begin, as when an import is holding up all writes.

HISTORY_PAGE = 20
CROWD = 8  # Clicks in one round, which is about a hundred a second. All other work then gives way.
DISK_FULL = "Saved, but the study's disk is now full. Try again once it has room."
# What the page is told of a click, where its own "Saved" would be untrue or not enough.
OUTCOMES = {
    "earlier stands": "Skipped. You answered this pair before, and that answer stands.",
    "undone": "✓ Undone",
    "restored": "✓ Undone: your earlier choice on that pair is back",
    "out of date": "Not saved: you had moved on in another tab or on another device.",
    "answered": "That pair has an answer already, which stands.",
}
JOINED_BEFORE = "This browser had already joined as {}. If that is not you, press “Not you?”."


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


class JoinBody(BaseModel):
    name: str
    worker_id: str = ""
    agreed_to: str = ""
    questionnaire: Literal["everyday", "adventure"] = "everyday"
    attempt: str = Field("", pattern=r"^([0-9a-f]{32})?$")


class VoteBody(BaseModel):
    presentation: int
    turn: int
    choice: Choice
    chosen_index: int | None = None
    comment: str = ""
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/api")
    space, study = site.space, site.study
    joins = limits.Rate(limits.JOINS_A_MINUTE, "Too many people are joining from this address")
    votes = limits.Rate(
        limits.VOTES_A_MINUTE, "Not saved, as you are voting faster than anybody can read"
    )

    async def annotator(request: Request) -> Person:
        """People are in memory, so this is quicker than a hand-over to a thread."""
        return site.require(request.cookies, "annotator")

    async def labeller(request: Request) -> Caller:
        return site.require_labeller(request.cookies)

    Annotator = Annotated[Person, Depends(annotator)]

    def drawn(caller: Caller, screen: Screen) -> dict[str, Any]:
        person = caller.person
        if caller.has_secret:
            name, link = person.name, site.link(person.secret)
        else:
            name, link, screen = person.worker_id or "", None, screen.for_worker_id()
        return {
            "state": screen.state,
            "may_see_profile": screen.may_see_profile,
            "html": html("label.screen", screen, name, person.worker_id, study.settings, link),
        }

    def screen_of(caller: Caller) -> dict[str, Any]:
        with space.clicks.viewing(caller.person.id):
            screen = space.queues.screen(caller.person)
        return drawn(caller, screen)

    def cards_of(person: Person) -> list[Card]:
        with space.clicks.viewing(person.id):
            return space.queues.history(person)

    def place_of(caller: Caller) -> dict[str, Any]:
        if site.has_left(caller.person):
            return {"state": "left", "html": html("joining.room_ended")}
        return screen_of(caller)

    def reply_to(caller: Caller, after: AfterClick) -> Response:
        reply = {"saved": after.outcome != "out of date", "said": OUTCOMES.get(after.outcome)}
        if after.next is None:
            return JSONResponse(reply | {"error": DISK_FULL})
        return JSONResponse(reply | drawn(caller, after.next))

    def serve(clicks: list[tuple[Caller, Click]]) -> list[Response | Exception]:
        if len(clicks) >= CROWD:
            space.clicks.note_crowd()
            space.host.worker.give_way()
        with space.clicks.serving():
            served = space.queues.serve({caller.person: click for caller, click in clicks})
        return [
            after if isinstance(after, Exception) else reply_to(caller, after)
            for (caller, _), after in zip(clicks, served, strict=True)
        ]

    rounds = Batcher(serve)

    async def click(caller: Caller, what: Click) -> Response:
        votes.count(caller.person.id)
        return await rounds.ask(caller.person.id, (caller, what))

    def remembered(request: Request, worker_id: str) -> Caller | None:
        """Whom this browser holds, unless it has come by another worker's link."""
        caller = site.labeller(request.cookies)
        return caller if caller and worker_id in ("", caller.person.worker_id) else None

    @routes.get("/place")
    def place(request: Request, worker_id: str = "") -> dict[str, Any]:
        worker_id = people.clean_worker_id(worker_id)
        if caller := remembered(request, worker_id):
            return place_of(caller)
        if people.returning_worker(study, worker_id):
            return {"state": "join", "html": html("joining.welcome_back", worker_id)}
        offers_choice = not worker_id and importing.offers_choice(study)
        form = html("joining.form", study.settings, worker_id, offers_choice)
        return {"state": "join", "html": form}

    def admit(request: Request, body: JoinBody, worker_id: str) -> Caller:
        joins.count(request.client and request.client.host)
        if body.questionnaire == "adventure":
            importing.choose_adventure(space)
        try:
            return Caller(people.join(study, body.name, worker_id, body.agreed_to, body.attempt))
        except AlreadyJoined as joined:
            return Caller(joined.person, has_secret=False)

    @routes.post("/join")
    def join(request: Request, body: JoinBody) -> Response:
        worker_id = people.clean_worker_id(body.worker_id)
        earlier = remembered(request, worker_id)  # Another tab may have joined meanwhile.
        caller = earlier or admit(request, body, worker_id)
        reply = place_of(caller)
        # The link is for a page in a frame that cannot keep the cookie.
        if caller.has_secret:
            reply["link"] = site.link(caller.person.secret)
            reply["said"] = earlier and JOINED_BEFORE.format(caller.person.name)
        else:
            reply["link"] = f"{site.url}/?{urlencode({'worker': worker_id})}"
        return site.sign_in(request, JSONResponse(reply), caller)

    @routes.post("/rejoin")
    def rejoin(request: Request) -> dict[str, Any]:
        person = site.require(request.cookies, "annotator", any_room=True)
        demo.rejoin(study, person)
        return screen_of(Caller(person))

    @routes.get("/account")
    def account(person: Annotator) -> dict[str, Any]:
        return {"html": html("joining.account", person, site.link(person.secret))}

    @routes.post("/leave")
    def leave() -> Response:
        return site.sign_out(JSONResponse({"state": "signed out"}))

    @routes.post("/consent")
    def consent(person: Annotator, agreed_to: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        people.consent(study, person, agreed_to)
        return screen_of(Caller(person))

    @routes.post("/vote")
    async def vote(caller: Annotated[Caller, Depends(labeller)], body: VoteBody) -> Response:
        return await click(caller, Vote(**vars(body), may_amend=caller.has_secret))

    @routes.post("/undo")
    async def undo(person: Annotator, turn: Annotated[int, Body(embed=True)]) -> Response:
        return await click(Caller(person), Undo(turn))

    @routes.get("/history")
    def history(person: Annotator, start: int = 0) -> dict[str, Any]:
        cards = cards_of(person)
        return {"html": html("label.history", cards, max(start, 0), HISTORY_PAGE)}

    @routes.get("/history/{presentation_id}")
    def earlier(person: Annotator, presentation_id: int) -> dict[str, Any]:
        for card in cards_of(person):
            if card.presentation.id == presentation_id:
                return {"html": html("label.earlier", card)}
        raise StudioError("That label is not in your history.")

    return routes
