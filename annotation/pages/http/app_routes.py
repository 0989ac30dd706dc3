"""The routes of the app as a whole: secret links, its health and status, and commands."""

from collections.abc import AsyncIterator
from functools import partial

import anyio
from fastapi import APIRouter, Request
from fastapi.responses import (
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.background import BackgroundTask

from annotation import studio
from annotation.pages.http import address
from annotation.pages.http.access import Caller, Refused, Site, bears
from annotation.pages.templates import html
from annotation.runtime import streaming, wire
from storage import people

STREAM_CHECK_SECONDS = 10  # Longer than `status.js` waits.
INVALID_LINK = "This link is not valid. Ask the researcher for a new one."
# A failure's own message may name this machine's files, so strangers get this one.
PUBLIC_FAILURE = "Profiles or answers are not available just now. Your labels are still saved."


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
        events = streaming.events(partial(studio.run_posted, space, call))
        return StreamingResponse(map(wire.dumps, events), background=BackgroundTask(events.close))

    return routes
