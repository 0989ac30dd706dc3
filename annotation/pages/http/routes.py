"""Plain HTTP routes: links, labelling, downloads and commands.

A click goes through a route of its own rather than a Gradio event, so that the browser can tell a saved
label from a lost one and send it again.
"""

import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Body, Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool

from annotation.answering import model_card
from annotation.commands import COMMANDS
from annotation.labelling import limits, people, queues
from annotation.learning import profiles
from annotation.operations import transfer
from annotation.operations.report import gather
from annotation.pages.http import address
from annotation.pages.http.access import Refused, Site, bears, require_profile
from annotation.pages.http.chat_routes import error_body
from annotation.pages.report import write_report
from annotation.pages.templates import html
from annotation.runtime import streaming, wire
from annotation.runtime.worker import Priority
from annotation.workspace import Work
from fast_core.data import Choice
from fast_core.errors import StudioError
from storage.database import NotSaved
from storage.people import Person, by_secret

COOKIE_SECONDS = 365 * 24 * 3600
FORMATS = ("jsonl", "csv", "parquet", "xlsx")
HISTORY_PAGE = 20
VOTES_AT_ONCE = 2  # More only fight over the interpreter, so that a room which falls behind never catches up.
log = logging.getLogger(__name__)


class Joining(BaseModel):
    name: str
    worker_id: str = ""
    consent: bool = False


class Vote(BaseModel):
    showing: int
    turn: int
    choice: Choice
    chosen_index: int | None = None
    comment: str = ""
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


def error_response(request: Request, error: Exception) -> Response:
    """For a `StudioError`, or a request of the wrong shape. What was sent is never echoed: it may be huge."""
    message, status = str(error) if isinstance(error, StudioError) else "", getattr(error, "status", 422)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        message = f"{'.'.join(map(str, problem['loc'][1:]))[:80] or 'The request'}: {problem['msg']}."
    if status != 429:  # A flood must not push the rest out of the log.
        log.info("Refused %s with %d.", getattr(request.scope.get("route"), "path", "a request"), status)
    message = message.encode(errors="replace").decode()
    if request.scope["path"].removeprefix(request.scope["root_path"]).startswith("/v1/"):
        status = 400 if status == 422 else status
        return JSONResponse(error_body(message, status), status)
    return JSONResponse({"error": message}, status)


def _download(name: str, write: Callable[[Path], object]) -> Response:
    folder, headers = tempfile.TemporaryDirectory(), {"cache-control": "no-store"}
    write(Path(folder.name, name))
    return FileResponse(Path(folder.name, name), 200, headers, filename=name, background=BackgroundTask(folder.cleanup))


def _sign_in(site: Site, request: Request, response: Response, person: Person) -> Response:
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    name, path = site.cookie(person.role), site.prefix or "/"
    response.set_cookie(name, person.secret, COOKIE_SECONDS, path=path, secure=secure, httponly=True)
    return response


def _screen(site: Site, person: Person) -> dict[str, Any]:
    space = site.space
    place, leanings = queues.place(space, person), None
    if place.belief and place.done and not space.settings.hide_profiles:
        leanings = profiles.leanings(place.features, place.belief)
    return {"html": html("label.screen", place, person, space.settings, site.link(person.secret), leanings)}


def open_routes(site: Site) -> APIRouter:
    router, space = APIRouter(), site.space
    joins = limits.Rate(limits.JOINS_A_MINUTE, "Too many people are joining from this address")

    @router.get("/enter/{secret}")
    def enter(request: Request, secret: str, room: bool = False) -> Response:
        person = by_secret(space.study, secret)
        if person is None:
            return HTMLResponse(html("parts.refusal", "This link is not valid. Ask the researcher for a new one."), 403)
        page = "" if person.role == "annotator" else "room/" if room else "research/"
        return _sign_in(site, request, RedirectResponse(f"{site.prefix}/{page}", 303), person)

    @router.get("/api/health")
    def health() -> Response:
        failing = not space.study.can_write()
        return JSONResponse({"study": site.id, "status": "cannot save" if failing else "ok"}, 503 if failing else 200)

    @router.get("/api/status")
    def status(request: Request) -> dict[str, Any]:
        running = space.jobs.active()
        last = [job.message for job in space.jobs.failed()]
        if last and address.reaches_phones(site.url) and not site.caller(request.cookies, "researcher"):
            last = ["Profiles are not available just now. Your labels are still being saved."]
        model = space.options.model or (space.machine and space.machine.default_model)
        models = [f"{model} on {space.machine}"] if space.machine else []
        models += [name for server, name in list(space.served_names.items()) if server == space.options.server]
        return {"busy": bool(running), "html": html("parts.status", running, last, models)}

    @router.get("/api/place")
    def place(request: Request, worker_id: str = "") -> dict[str, Any]:
        person = site.caller(request.cookies, "annotator")
        if person is None or worker_id not in ("", person.worker_id):
            return {"html": html("label.join", space.settings, worker_id)}
        return _screen(site, person)

    @router.post("/api/join")
    def join(request: Request, joining: Joining) -> Response:
        joins.count(request.client and request.client.host)
        person = people.join(space, joining.name, joining.worker_id, joining.consent)
        return _sign_in(site, request, JSONResponse(_screen(site, person)), person)

    @router.post("/api/command")
    async def command(request: Request) -> Response:
        if not bears(request, site.command_key):
            raise Refused("Commands need the key in the study's folder.")
        name, options, *arguments = await run_in_threadpool(wire.loads, await request.body())
        priority = Priority.TYPED if name == "generate" else Priority.SHARED
        events = streaming.events(
            lambda report: COMMANDS[name](Work(space, options.over(space.options), report, priority), *arguments)
        )
        return StreamingResponse(map(wire.dumps, events), background=BackgroundTask(events.close))

    return router


def annotator_routes(site: Site) -> APIRouter:
    router, space = APIRouter(prefix="/api"), site.space
    votes = limits.Rate(limits.VOTES_A_MINUTE, "Not saved, as you are voting faster than anybody can read")
    line = CapacityLimiter(VOTES_AT_ONCE)

    def annotator(request: Request) -> Person:
        return site.require(request.cookies, "annotator")

    Caller = Annotated[Person, Depends(annotator)]

    def screen_after(saved: bool, person: Person) -> dict[str, Any]:
        """Showing the next pair is a write too, and its failure must not be taken for the label's."""
        try:
            return {"saved": saved} | _screen(site, person)
        except NotSaved:
            if not saved:
                raise
            return {"saved": True, "error": "Saved, but the study's disk is now full. Try again once it has room."}

    @router.post("/consent")
    def consent(person: Caller) -> dict[str, Any]:
        people.consent(space, person)
        return _screen(site, person)

    @router.post("/vote")
    async def vote(person: Caller, vote: Vote) -> dict[str, Any]:
        votes.count(person.id)
        given = vote.showing, vote.turn, vote.choice, vote.chosen_index, vote.comment, vote.seconds
        with space.clicks.serving():
            return await to_thread.run_sync(
                lambda: screen_after(queues.vote(space, person, *given), person), limiter=line
            )

    @router.post("/undo")
    def undo(person: Caller, turn: Annotated[int, Body(embed=True)]) -> dict[str, Any]:
        votes.count(person.id)
        queues.undo(space, person, turn)
        return screen_after(True, person)

    @router.get("/adapter.zip")
    def own_adapter(person: Caller) -> Response:
        require_profile(space, person)
        return _download("adapter.zip", partial(model_card.write, space, person))

    @router.get("/history")
    def history(person: Caller, start: int = 0) -> dict[str, Any]:
        return {"html": html("label.history", queues.history(space, person), max(start, 0), HISTORY_PAGE)}

    @router.get("/history/{showing_id}")
    def earlier(person: Caller, showing_id: int) -> dict[str, Any]:
        for card in queues.history(space, person):
            if card.showing.id == showing_id:
                return {"html": html("label.earlier", card)}
        raise StudioError("That label is not in your history.")

    return router


def researcher_routes(site: Site) -> APIRouter:
    def researcher(request: Request) -> None:
        site.require(request.cookies, "researcher")

    router = APIRouter(prefix="/api", dependencies=[Depends(researcher)])

    @router.get("/export/{table}.{extension}")
    def export(table: str, extension: str) -> Response:
        if extension not in FORMATS:
            raise StudioError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        return _download(f"{table}.{extension}", partial(transfer.export, site.space.work(), table=table))

    @router.get("/people/{person_id}/adapter.zip")
    def adapter(person_id: int) -> Response:
        return _download("adapter.zip", partial(model_card.write, site.space, people.get(site.space, person_id)))

    @router.get("/report.html")
    def report() -> Response:
        return _download("report.html", partial(write_report, gather(site.space.work())))

    return router
