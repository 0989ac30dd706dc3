"""The routes of the labelling screen.

A click goes through a route of its own rather than a Gradio event, so that the browser can tell a
saved label from a lost one and send it again.
"""

from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Body, Depends, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from annotation import demo, importing
from annotation.display.templates import html
from annotation.labelling import limits, people
from annotation.labelling.people import AlreadyJoined
from annotation.labelling.queues import Click, Undo, Vote
from annotation.labelling.standing import Card, Screen
from annotation.pages.access import Caller, Site
from annotation.pages.voting import VoteBody, for_the_page
from fast_core.errors import StudioError
from storage.people import Person

HISTORY_PAGE = 20
JOINED_BEFORE = "This browser had already joined as {}. If that is not you, press “Not you?”."


class JoinBody(BaseModel):
    name: str
    worker_id: str = ""
    agreed_to: str = ""
    questionnaire: Literal["everyday", "adventure"] = "everyday"
    attempt: str = Field("", pattern=r"^([0-9a-f]{32})?$")


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/api")
    space, study = site.space, site.study
    joins = limits.Rate(limits.JOINS_A_MINUTE, "Too many people are joining from this address")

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
            "pause": f"pause {site.id} {study.settings.room} {person.id}",  # A key in the browser.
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

    async def click(caller: Caller, what: Click) -> Response:
        draw = for_the_page(partial(drawn, caller))
        return JSONResponse(await site.voting.click(caller.person, what, draw))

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
