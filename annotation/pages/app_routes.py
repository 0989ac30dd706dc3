"""The routes of the app as a whole: secret links, its health, commands and downloads."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
from fastapi import APIRouter, Depends, Request
from fastapi.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.background import BackgroundTask

from annotation import exporting, studio
from annotation.answering import model_card
from annotation.display.templates import html
from annotation.pages import address
from annotation.pages.access import Caller, Refused, Site, bears
from annotation.report import gather, write_report
from annotation.runtime import wire
from annotation.runtime.worker import Priority
from fast_core.errors import StudioError
from storage import people
from storage.people import Person

STREAM_CHECK_SECONDS = 10  # Longer than `status.js` waits.
INVALID_LINK = "This link is not valid. Ask the researcher for a new one."
# A failure's own message may name this machine's files, so strangers get this one.
PUBLIC_FAILURE = "Profiles or answers are not available just now. Your labels are still saved."

FORMATS = ("jsonl", "csv", "parquet", "xlsx")


def router(site: Site) -> APIRouter:
    routes = APIRouter()
    space, study = site.space, site.study

    @routes.get("/enter/{secret}")
    def enter(request: Request, secret: str, room: bool = False) -> Response:
        person = people.by_secret(study, secret)
        if person is None:
            return HTMLResponse(html("parts.refusal", INVALID_LINK), 403)
        page = ""
        if person.role == "researcher":
            page = "room/" if room else "research/"
        return site.sign_in(request, RedirectResponse(f"{site.prefix}/{page}", 303), Caller(person))

    @routes.get("/api/health")
    def health() -> Response:
        if study.can_write():
            return JSONResponse({"study": site.id, "status": "ok"})
        return JSONResponse({"study": site.id, "status": "cannot save"}, 503)

    @routes.get("/api/status")
    async def status(request: Request) -> Response:
        """Every open page keeps asking, so it reads only what is in memory."""
        running = space.jobs.active()
        failures = [job.message for job in space.jobs.failed()]
        engine = space.host.engines.get(space.options)
        is_public = address.reaches_phones(site.url)
        if failures and is_public and not site.caller(request.cookies, "researcher"):
            failures = [PUBLIC_FAILURE]
        settings = study.settings
        reply = {
            "busy": bool(running),
            "html": html("parts.status", running),
            "failures": html("parts.failures", [] if running else failures),
            "models": f"{engine.name} on {engine.device}" if engine else "",
            # When this changes, an open labelling screen may no longer be the right one.
            "terms": f"{settings.room} {settings.open} {settings.consent_id}",
        }
        return JSONResponse(reply)

    @routes.get("/api/stream-check")
    def stream_check() -> Response:
        """One event, then a wait. A tunnel that buffers streams passes it on only after that."""

        async def one_event() -> AsyncIterator[str]:
            yield "data: passed\n\n"
            await anyio.sleep(STREAM_CHECK_SECONDS)

        return StreamingResponse(one_event(), media_type="text/event-stream")

    @routes.post("/api/command")
    async def command(request: Request) -> Response:
        if not bears(request, site.command_key):
            raise Refused("Commands need the key in the study's folder.")
        call = wire.loads(await request.body())
        events = wire.events(partial(studio.run_posted, space, call))
        return StreamingResponse(map(wire.dumps, events), background=BackgroundTask(events.close))

    return routes


def download_router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/api")
    space, study = site.space, site.study

    def download(name: str, write: Callable[[Path], object]) -> Response:
        with ExitStack() as until_sent:
            path = until_sent.enter_context(study.scratch.inside()) / name
            try:
                write(path)
            except OSError as error:
                raise StudioError(f"Cannot write {name}: {error.strerror}.") from None
            remove = BackgroundTask(until_sent.pop_all().close)
        headers = {"cache-control": "no-store"}
        return FileResponse(path, headers=headers, filename=name, background=remove)

    def adapter_of(person: Person) -> Response:
        client = space.client(priority=Priority.TYPED)
        return download(
            "adapter.zip", partial(model_card.write, study, client, space.caches.ready, person)
        )

    @routes.get("/adapter.zip")
    def own_adapter(request: Request) -> Response:
        person = site.require(request.cookies, "annotator")
        site.require_profile(person)
        return adapter_of(person)

    def researcher(request: Request) -> None:
        site.require(request.cookies, "researcher")

    for_researcher = [Depends(researcher)]

    @routes.get("/people/{person_id}/adapter.zip", dependencies=for_researcher)
    def adapter(person_id: int) -> Response:
        return adapter_of(study.person(person_id))

    @routes.get("/export/{table}.{extension}", dependencies=for_researcher)
    def export(table: str, extension: str) -> Response:
        if extension not in FORMATS:
            raise StudioError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        return download(
            f"{table}.{extension}", partial(exporting.write, space, space.client(), table)
        )

    @routes.get("/report.html", dependencies=for_researcher)
    def report() -> Response:
        gathered = gather(study, space.client(), space.analyse(space.client()))
        return download("report.html", partial(write_report, gathered))

    @routes.get("/kit.zip", dependencies=for_researcher)
    def kit() -> Response:
        from annotation.kit.folder import make_zip  # Matplotlib is slow to load.

        client = space.client()
        return download("kit.zip", partial(make_zip, study, client, space.analyse(client)))

    return routes
