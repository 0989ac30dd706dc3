"""Turn a refusal into a reply: in the pages' shape, or under /v1 in OpenAI's."""

import logging

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import Request

from fast_core.errors import BadField, Busy, StudioError

OPENAI_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
log = logging.getLogger(__name__)


def openai_error(message: str, status: int, param: str | None = None) -> dict:
    kind = "server_error" if status >= 500 else OPENAI_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": param, "code": status}}


def _refusal(request: Request, error: Exception) -> tuple[str, int, str | None]:
    """The message, the status and the field. What was sent is never echoed: it may be huge."""
    if isinstance(error, HTTPException):
        return error.detail, error.status_code, None
    status = getattr(error, "status", 422)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"][1:]))[:80]
        if not field or problem["type"] == "json_invalid":
            field = "body"
        error = BadField(field.encode(errors="replace").decode(), f"{problem['msg']}.")
    assert isinstance(error, StudioError)
    if status != 429 and not isinstance(error, Busy):  # A flood must not fill the log.
        route = getattr(request.scope.get("route"), "path", "a request")
        log.info("Refused %s with %d.", route, status)
    return str(error).encode(errors="replace").decode(), status, error.param


def for_a_page(request: Request, error: Exception) -> Response:
    message, status, _ = _refusal(request, error)
    return JSONResponse({"error": message}, status)


def for_the_api(request: Request, error: Exception) -> Response:
    message, status, param = _refusal(request, error)
    status = 400 if status == 422 else status
    return JSONResponse(openai_error(message, status, param), status)
