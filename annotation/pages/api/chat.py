"""Everybody's model behind OpenAI's chat API, with the user's id as the `model`."""

import json
import secrets
import time
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeVar

from fastapi import APIRouter, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import BaseModel, ValidationError
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool

from annotation import users
from annotation.answering import chat
from annotation.answering.writing import Answer
from annotation.learning.person_fit import Fitted
from annotation.pages.access import Site
from annotation.pages.api.chat_request import Chat, LocalChat
from annotation.pages.api.proxy import DONE, Proxy, server_event
from annotation.pages.errors import openai_error
from fast_core.errors import BadField, StudioError
from storage import feedback, people
from storage.people import Person

Model = TypeVar("Model", bound=BaseModel)


def _usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.tokens,
        "total_tokens": answer.prompt_tokens + answer.tokens,
    }


def _ending(answer: Answer, request: LocalChat, known: bool, **content: Any) -> dict:
    """The part of a reply that says how the answer ended, and what made it."""
    choice = {"index": 0, "finish_reason": "stop" if answer.finished else "length", **content}
    provenance = {
        "known_user": known,
        "route": answer.route,
        "model": answer.model,
        "device": answer.device,
        "caption": answer.caption,
        "adjusted": request.adjustments,
    }
    return {"choices": [choice], "fast_studio": provenance}


def _delta(**delta: str) -> dict:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def _chunks(
    pieces: Iterator[tuple[str, Answer]], request: LocalChat, known: bool
) -> Iterator[dict]:
    yield _delta(role="assistant", content="")
    try:
        for text, answer in pieces:  # noqa: B007  The last answer is the final one.
            if text:
                yield _delta(content=text)
    except StudioError as error:
        yield openai_error(str(error), 500)
        return
    yield _ending(answer, request, known, delta={})
    if (request.stream_options or {}).get("include_usage"):
        yield {"choices": [], "usage": _usage(answer)}


def _server_events(head: dict, chunks: Iterator[dict]) -> Iterator[str]:
    for chunk in chunks:
        yield server_event(head | {"object": "chat.completion.chunk"} | chunk)
    yield DONE


def _as_model(person: Person) -> dict:
    return {"id": person.name, "object": "model", "created": 0, "owned_by": "fast-studio"}


def _parsed(model: type[Model], body: bytes) -> Model:
    """Not by pydantic's parser, which refuses the half characters that a cut text may end in."""
    try:
        return model.model_validate(json.loads(body))
    except ValidationError as error:
        problems = [one | {"loc": ("body", *one["loc"])} for one in error.errors()]
        raise RequestValidationError(problems) from None
    except (ValueError, RecursionError):
        raise BadField("body", "it is not valid JSON.") from None


def _by_local_model(site: Site, request: LocalChat, fitted: Fitted | None) -> Response:
    pieces = chat.pieces(site.space, fitted, request.prompt, request.options)
    first = next(pieces)  # So that a refusal is an error status, not a stream that starts well.
    known = fitted is not None
    head = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "created": int(time.time()),
        "model": request.model,
    }
    if not request.stream:
        _, answer = [first, *pieces][-1]
        message = {"role": "assistant", "content": answer.text}
        ending = _ending(answer, request, known, message=message)
        return JSONResponse(head | {"object": "chat.completion", "usage": _usage(answer)} | ending)
    return StreamingResponse(
        _server_events(head, _chunks(chain([first], pieces), request, known)),
        media_type="text/event-stream",
        background=BackgroundTask(pieces.close),
    )


def router(site: Site, proxy: Proxy) -> APIRouter:
    routes = APIRouter()
    space, study = site.space, site.study
    schema = Chat.model_json_schema()
    schema["properties"]["fast_studio"] |= schema.pop("$defs")["Extras"]
    del schema["properties"]["fast_studio"]["$ref"]
    described = {"requestBody": {"content": {"application/json": {"schema": schema}}}}

    def read(body: bytes) -> tuple[Chat, Fitted | None, str]:
        """The request, its user's fit if there is such a user, and their system prompt."""
        request = _parsed(Chat, body)
        person = people.by_name(study, request.model)
        fitted = users.fitted(space, person) if person else None
        return request, fitted, fitted.system_prompt() if fitted else ""

    @routes.post("/chat/completions", openapi_extra=described)
    async def complete(http: Request) -> Response:
        """Answer as OpenAI's API does, in the user's way. An unknown user gets the plain answer.

        The reply's `fast_studio` says what made it. With `--server`, the request goes on to that
        server with only its model and its system prompt changed.
        """
        body = await http.body()
        request, fitted, system_prompt = await run_in_threadpool(read, body)
        if (server := space.options.server) and request.fast_studio.route != "adapter":
            return await proxy.answer(server, request, fitted, system_prompt)
        return await run_in_threadpool(
            lambda: _by_local_model(site, _parsed(LocalChat, body), fitted)
        )

    @routes.get("/models")
    def models() -> dict:
        """List everybody who has a label or has given feedback."""
        with_any = space.caches.ready().rows.keys() | feedback.people_with_any(study)
        everybody = [person for person in people.annotators(study) if person.id in with_any]
        return {"object": "list", "data": list(map(_as_model, everybody))}

    @routes.get("/models/{name:path}")
    def model(name: str) -> dict:
        """Give one user as a model."""
        return _as_model(users.find(study, name))

    return routes
