"""The routes of the labelling screen.

A click goes through a route of its own rather than a Gradio event, so that the browser can tell a
saved label from a lost one and send it again.
"""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Body, Depends, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from annotation.pages.http.access import Caller, Site
from annotation.pages.http.rounds import Rounds
from annotation.pages.templates import html
from annotation.service import AfterClick, AlreadyJoined, Click, LabelView, Person, Undo, Vote
from fast_core.data import Choice

HISTORY_PAGE = 20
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


class JoinBody(BaseModel):
    name: str
    worker_id: str = ""
    agreed_to: str = ""
    questionnaire: Literal["everyday", "adventure"] = "everyday"
    attempt: str = Field("", pattern=r"^([0-9a-f]{32})?$")


class VoteBody(BaseModel):
    showing: int
    turn: int
    choice: Choice
    chosen_index: int | None = None
    comment: str = ""
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/api")
    labelling = site.service.labelling

    async def annotator(request: Request) -> Person:
        """People are in memory, so this is quicker than a hand-over to a thread."""
        return site.require(request.cookies, "annotator")

    async def labeller(request: Request) -> Caller:
        return site.require_labeller(request.cookies)

    Annotator = Annotated[Person, Depends(annotator)]

    def drawn(caller: Caller, view: LabelView) -> dict[str, Any]:
        person = caller.person
        if caller.has_secret:
            name, link = person.name, site.link(person.secret)
        else:
            name, link, view = person.worker_id or "", None, view.for_worker_id()
        return {
            "state": view.screen.state,
            "may_see_profile": view.screen.may_see_profile,
            "html": html("label.screen", view, name, person.worker_id, labelling.settings, link),
        }

    def place_of(caller: Caller) -> dict[str, Any]:
        if site.has_left(caller.person):
            return {"state": "left", "html": html("joining.room_ended")}
        return drawn(caller, labelling.view(caller.person))

    def reply_to(caller: Caller, after: AfterClick) -> Response:
        reply = {"saved": after.outcome != "out of date", "said": OUTCOMES.get(after.outcome)}
        if after.next is None:
            return JSONResponse(reply | {"error": DISK_FULL})
        return JSONResponse(reply | drawn(caller, after.next))

    def serve(clicks: list[tuple[Caller, Click]]) -> list[Response | Exception]:
        served = labelling.serve([(caller.person, click) for caller, click in clicks])
        return [
            after if isinstance(after, Exception) else reply_to(caller, after)
            for (caller, _), after in zip(clicks, served, strict=True)
        ]

    rounds = Rounds(serve)

    async def click(caller: Caller, what: Click) -> Response:
        labelling.count_click(caller.person)
        return await rounds.ask(caller.person.id, (caller, what))

    def remembered(request: Request, worker_id: str) -> Caller | None:
        """Whom this browser holds, unless it has come by another worker's link."""
        caller = site.labeller(request.cookies)
        return caller if caller and worker_id in ("", caller.person.worker_id) else None

    @routes.get("/place")
    def place(request: Request, worker_id: str = "") -> dict[str, Any]:
        worker_id = labelling.clean_worker_id(worker_id)
        if caller := remembered(request, worker_id):
            return place_of(caller)
        if labelling.returning_worker(worker_id):
            return {"state": "join", "html": html("joining.welcome_back", worker_id)}
        offers_choice = not worker_id and site.service.hosting.offers_choice()
        form = html("joining.form", labelling.settings, worker_id, offers_choice)
        return {"state": "join", "html": form}

    def admit(request: Request, body: JoinBody, worker_id: str) -> Caller:
        address = request.client and request.client.host
        if body.questionnaire == "adventure":
            site.service.hosting.choose_adventure()
        try:
            return Caller(
                labelling.join(address, body.name, worker_id, body.agreed_to, body.attempt)
            )
        except AlreadyJoined as joined:
            return Caller(joined.person, has_secret=False)

    @routes.post("/join")
    def join(request: Request, body: JoinBody) -> Response:
        worker_id = labelling.clean_worker_id(body.worker_id)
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
        site.service.room.rejoin(person)
        return drawn(Caller(person), labelling.view(person))

    @routes.get("/account")
    def account(person: Annotator) -> dict[str, Any]:
        return {"html": html("joining.account", person, site.link(person.secret))}

    @routes.post("/leave")
    def leave() -> Response:
        return site.sign_out(JSONResponse({"state": "signed out"}))

    @routes.post("/consent")
    def consent(person: Annotator, agreed_to: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        labelling.consent(person, agreed_to)
        return drawn(Caller(person), labelling.view(person))

    @routes.post("/vote")
    async def vote(caller: Annotated[Caller, Depends(labeller)], body: VoteBody) -> Response:
        return await click(caller, Vote(**vars(body), may_amend=caller.has_secret))

    @routes.post("/undo")
    async def undo(person: Annotator, turn: Annotated[int, Body(embed=True)]) -> Response:
        return await click(Caller(person), Undo(turn))

    @routes.get("/history")
    def history(person: Annotator, start: int = 0) -> dict[str, Any]:
        cards = labelling.history(person)
        return {"html": html("label.history", cards, max(start, 0), HISTORY_PAGE)}

    @routes.get("/history/{showing_id}")
    def earlier(person: Annotator, showing_id: int) -> dict[str, Any]:
        return {"html": html("label.earlier", labelling.earlier_card(person, showing_id))}

    return routes
