"""What every request passes through: the prefix, closed pages, a size limit, and refusals."""

import logging
import re

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annotation.display.templates import html
from annotation.pages.access import NEEDED, Site
from fast_core.errors import Busy, StudioError

RESEARCHER_PAGES = re.compile(r"/(research|room)(/|$)")
# Gradio has routes that upload, serve cached files and fetch URLs. The open page needs none.
OPEN_GRADIO_ROUTES = re.compile(
    r"/gradio_api/(queue/(join|data)|heartbeat/[\w-]+|info/?|app_id/?|cancel|reset/?)$"
)
LARGEST_OPEN_REQUEST = 1_000_000
TOO_LARGE = f"A request can have at most {LARGEST_OPEN_REQUEST:,} bytes."
HEADERS = [
    (b"content-security-policy", b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold back event streams.
]

OPENAI_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
log = logging.getLogger(__name__)


def _bounded(receive: Receive) -> Receive:
    """Count a body as it comes and refuse one too large, as a chunked one declares no length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > LARGEST_OPEN_REQUEST:
            raise HTTPException(413, TOO_LARGE)
        return message

    return counted


class Gate:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self.app = app
        self.site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        # A proxy may or may not strip the prefix. Either way the app sees it.
        prefix = self.site.prefix
        path = scope["path"]
        if f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        scope = {**scope, "root_path": prefix, "path": prefix + path, "raw_path": None}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *HEADERS]
            await send(message)

        if not RESEARCHER_PAGES.match(path):  # Only a researcher uploads files.
            receive = _bounded(receive)
        responder = await self._answer(Request(scope), path) or self.app
        await responder(scope, receive, send_with_headers)

    async def _answer(self, request: Request, path: str) -> Response | None:
        """Redirect or refuse a request, or return None to let it through."""
        if path in ("", "/research", "/room"):
            query = f"?{request.url.query}" if request.url.query else ""
            return RedirectResponse(f"{self.site.prefix}{path}/{query}")
        # A framed page's cookie goes with other sites' requests too. /v1 goes by its key instead.
        is_foreign = request.headers.get("sec-fetch-site") == "cross-site"
        if is_foreign and request.method == "POST" and not path.startswith("/v1/"):
            return PlainTextResponse("Another site may not post to this app.", 403)
        if RESEARCHER_PAGES.match(path):
            allowed = await run_in_threadpool(self.site.caller, request.cookies, "researcher")
            return (
                None if allowed else HTMLResponse(html("parts.refusal", NEEDED["researcher"]), 403)
            )
        if path.startswith("/gradio_api") and not OPEN_GRADIO_ROUTES.match(path):
            return PlainTextResponse("Not found", 404)
        if int(request.headers.get("content-length", 0)) > LARGEST_OPEN_REQUEST:
            return PlainTextResponse(TOO_LARGE, 413)
        return None


def openai_error(message: str, status: int) -> dict:
    kind = "server_error" if status >= 500 else OPENAI_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "code": status}}


def _first_problem(error: RequestValidationError) -> str:
    """Name the field that is wrong. What was sent is never echoed: it may be huge."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"][1:]))[:80]
    return f"{field or 'The request'}: {problem['msg']}."


def error_response(request: Request, error: Exception) -> Response:
    """Answer a `StudioError`, or a request of the wrong shape."""
    if isinstance(error, RequestValidationError):
        message = _first_problem(error)
        status = 422
    else:
        assert isinstance(error, StudioError)
        message = str(error)
        status = error.status
    if status != 429 and not isinstance(error, Busy):  # A flood must not fill the log.
        route = getattr(request.scope.get("route"), "path", "a request")
        log.info("Refused %s with %d.", route, status)

    message = message.encode(errors="replace").decode()
    path = request.scope["path"].removeprefix(request.scope["root_path"])
    if path.startswith("/v1/"):
        status = 400 if status == 422 else status
        return JSONResponse(openai_error(message, status), status)
    return JSONResponse({"error": message}, status)
