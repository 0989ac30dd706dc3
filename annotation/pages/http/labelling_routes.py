"""The routes of the labelling screen.

A click goes through a route of its own rather than a Gradio event, so that the browser can tell a
saved label from a lost one and send it again.
"""

from collections.abc import Callable
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Body, Depends, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.service import AfterClick, LabelView, Person, Vote
from fast_core.data import Choice

HISTORY_PAGE = 20
# More only fight over the interpreter, so that a server which falls behind never catches up.
CLICKS_AT_ONCE = 2
DISK_FULL = "Saved, but the study's disk is now full. Try again once it has room."


class JoinBody(BaseModel):
    name: str
    worker_id: str = ""
    consent: bool = False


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
    clicks_at_once = CapacityLimiter(CLICKS_AT_ONCE)

    def annotator(request: Request) -> Person:
        return site.require(request.cookies, "annotator")

    Caller = Annotated[Person, Depends(annotator)]

    def drawn(person: Person, view: LabelView) -> dict[str, Any]:
        link = site.link(person.secret)
        settings = labelling.settings
        return {"html": html("label.screen", view.screen, person, settings, link, view.leanings)}

    async def click(person: Person, store: Callable[[], AfterClick]) -> dict[str, Any]:
        def store_and_draw() -> dict[str, Any]:
            after = store()
            if after.next is None:
                return {"saved": after.saved, "error": DISK_FULL}
            return {"saved": after.saved} | drawn(person, after.next)

        with labelling.clicking(person):
            return await to_thread.run_sync(store_and_draw, limiter=clicks_at_once)

    @routes.get("/place")
    def place(request: Request, worker_id: str = "") -> dict[str, Any]:
        person = site.caller(request.cookies, "annotator")
        if person is None or worker_id not in ("", person.worker_id):
            return {"html": html("label.join", labelling.settings, worker_id)}
        return drawn(person, labelling.view(person))

    @routes.post("/join")
    def join(request: Request, body: JoinBody) -> Response:
        address = request.client and request.client.host
        person = labelling.join(address, body.name, body.worker_id, body.consent)
        return site.sign_in(request, JSONResponse(drawn(person, labelling.view(person))), person)

    @routes.post("/consent")
    def consent(person: Caller) -> dict[str, Any]:
        labelling.consent(person)
        return drawn(person, labelling.view(person))

    @routes.post("/vote")
    async def vote(person: Caller, body: VoteBody) -> dict[str, Any]:
        return await click(person, lambda: labelling.vote(person, Vote(**dict(body))))

    @routes.post("/undo")
    async def undo(person: Caller, turn: Annotated[int, Body(embed=True)]) -> dict[str, Any]:
        return await click(person, lambda: labelling.undo(person, turn))

    @routes.get("/history")
    def history(person: Caller, start: int = 0) -> dict[str, Any]:
        cards = labelling.history(person)
        return {"html": html("label.history", cards, max(start, 0), HISTORY_PAGE)}

    @routes.get("/history/{showing_id}")
    def earlier(person: Caller, showing_id: int) -> dict[str, Any]:
        return {"html": html("label.earlier", labelling.earlier_card(person, showing_id))}

    return routes
