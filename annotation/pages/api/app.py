"""Put the routes under /v1 together, with their key, their errors, their manual and CORS."""

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, Response
from fastapi.security import HTTPBearer
from markupsafe import Markup
from starlette.exceptions import HTTPException

from annotation.display.templates import asset, html
from annotation.pages import errors
from annotation.pages.access import Site, bears
from annotation.pages.api import chat, user_routes
from annotation.pages.api.proxy import Proxy
from fast_core import VERSION
from fast_core.errors import StudioError
from storage import people

ABOUT = (
    "Learn what each of your users likes, and have a model answer that way. Send the key that "
    "`fast-studio key` prints, as `Authorization: Bearer KEY`. Errors have OpenAI's shape, and "
    "`error.param` names the field at fault."
)


class WrongKey(StudioError):
    status = 401


def build(site: Site, proxy: Proxy) -> FastAPI:
    # FastAPI's own page would load its scripts from another host.
    api = FastAPI(
        title="FaST Studio API",
        version=VERSION,
        description=ABOUT,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"description": "A refusal, in OpenAI's shape."}},
    )
    for error in (StudioError, RequestValidationError, HTTPException):
        api.add_exception_handler(error, errors.for_the_api)
    api.add_middleware(
        CORSMiddleware, allow_origins=site.origins, allow_methods=["*"], allow_headers=["*"]
    )

    def check_key(request: Request) -> None:
        if not bears(request, people.chat_key(site.study)):
            raise WrongKey("That is not this study's key. `fast-studio key` prints it.")

    with_key = [Depends(HTTPBearer(auto_error=False)), Depends(check_key)]
    api.include_router(chat.router(site, proxy), dependencies=with_key)
    api.include_router(user_routes.router(site), dependencies=with_key)

    @api.get("/docs", include_in_schema=False)
    def manual() -> Response:
        styles = Markup(asset("style.css") + asset("standalone.css"))
        return HTMLResponse(html("api.page", api.openapi(), f"{site.url}/v1", styles))

    return api
