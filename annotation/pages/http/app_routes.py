"""The routes of the app as a whole: secret links, its health and status, and commands."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import (
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.background import BackgroundTask

from annotation.pages.http import address
from annotation.pages.http.access import Refused, Site, bears
from annotation.pages.templates import html

INVALID_LINK = "This link is not valid. Ask the researcher for a new one."
# A failure's own message may name this machine's files, so strangers get this one.
PUBLIC_FAILURE = "Profiles are not available just now. Your labels are still being saved."


def router(site: Site) -> APIRouter:
    routes = APIRouter()
    hosting = site.service.hosting

    @routes.get("/enter/{secret}")
    def enter(request: Request, secret: str, room: bool = False) -> Response:
        person = hosting.person_with_secret(secret)
        if person is None:
            return HTMLResponse(html("parts.refusal", INVALID_LINK), 403)
        page = ""
        if person.role == "researcher":
            page = "room/" if room else "research/"
        return site.sign_in(request, RedirectResponse(f"{site.prefix}/{page}", 303), person)

    @routes.get("/api/health")
    def health() -> Response:
        if hosting.can_save():
            return JSONResponse({"study": site.id, "status": "ok"})
        return JSONResponse({"study": site.id, "status": "cannot save"}, 503)

    @routes.get("/api/status")
    def status(request: Request) -> dict[str, Any]:
        now = hosting.status()
        failures = now.failures
        is_public = address.reaches_phones(site.url)
        if failures and is_public and not site.caller(request.cookies, "researcher"):
            failures = [PUBLIC_FAILURE]
        shown = html("parts.status", now.running, failures, now.models)
        return {"busy": bool(now.running), "html": shown}

    @routes.post("/api/command")
    async def command(request: Request) -> Response:
        if not bears(request, site.command_key):
            raise Refused("Commands need the key in the study's folder.")
        lines = hosting.run_command(await request.body())
        return StreamingResponse(lines, background=BackgroundTask(lines.close))

    return routes
