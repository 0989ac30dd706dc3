"""What every request passes through: the prefix, closed pages, a size limit, and refusals."""

import re

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annotation.display.templates import html
from annotation.pages.access import NEEDED, Site

RESEARCHER_PAGES = re.compile(r"/(research|room)(/|$)")
# Gradio has routes that upload, serve cached files and fetch URLs. The open page needs none.
OPEN_GRADIO_ROUTES = re.compile(
    r"/gradio_api/(queue/(join|data)|heartbeat/[\w-]+|info/?|app_id/?|cancel|reset/?)$"
)
LARGEST_OPEN_REQUEST = 1_000_000
LARGEST_CHAT_REQUEST = 20_000_000  # It may hold pictures, and is read only once its key is checked.
TOO_LARGE = "A request can have at most {:,} bytes."
HEADERS = [
    (b"content-security-policy", b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold back event streams.
]


def _bounded(receive: Receive, most: int) -> Receive:
    """Count a body as it comes and refuse one too large, as a chunked one declares no length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > most:
            raise HTTPException(413, TOO_LARGE.format(most))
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
        if path.startswith(
            "/v1/users/"
        ):  # Left encoded, or a slash in an id would change the route.
            path = "/v1/users/" + scope["raw_path"].decode("latin-1").partition("/v1/users/")[2]
        scope = {**scope, "root_path": prefix, "path": prefix + path, "raw_path": None}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *HEADERS]
            await send(message)

        if not RESEARCHER_PAGES.match(path):  # Only a researcher uploads files.
            is_chat = path == "/v1/chat/completions"
            receive = _bounded(receive, LARGEST_CHAT_REQUEST if is_chat else LARGEST_OPEN_REQUEST)
        responder = await self._answer(Request(scope), path) or self.app
        await responder(scope, receive, send_with_headers)

    async def _answer(self, request: Request, path: str) -> Response | None:
        """Redirect or refuse a request, or return None to let it through."""
        if path in ("", "/research", "/room"):
            query = f"?{request.url.query}" if request.url.query else ""
            return RedirectResponse(f"{self.site.prefix}{path}/{query}")
        if path.startswith("/v1/"):  # It goes by its key, and words its own refusals.
            return None
        # A framed page's cookie goes with other sites' requests too.
        is_foreign = request.headers.get("sec-fetch-site") == "cross-site"
        if is_foreign and request.method == "POST":
            return PlainTextResponse("Another site may not post to this app.", 403)
        if RESEARCHER_PAGES.match(path):
            allowed = await run_in_threadpool(self.site.caller, request.cookies, "researcher")
            return (
                None if allowed else HTMLResponse(html("parts.refusal", NEEDED["researcher"]), 403)
            )
        if path.startswith("/gradio_api") and not OPEN_GRADIO_ROUTES.match(path):
            return PlainTextResponse("Not found", 404)
        if int(request.headers.get("content-length", 0)) > LARGEST_OPEN_REQUEST:
            return PlainTextResponse(TOO_LARGE.format(LARGEST_OPEN_REQUEST), 413)
        return None
