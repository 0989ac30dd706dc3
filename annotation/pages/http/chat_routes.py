"""Everybody's model behind OpenAI's chat API, with the person's name as the `model`."""

import json
import secrets
import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.background import BackgroundTask

from annotation.answering import chat
from annotation.answering.answers import Answer
from annotation.pages.http.access import Site, bears
from annotation.pages.http.chat_request import Completion
from annotation.pages.http.errors import openai_error
from annotation.runtime.live_study import match_name
from fast_core.errors import StudioError
from storage import people
from storage.people import Person


class Unknown(StudioError):
    status = 404


class WrongKey(StudioError):
    status = 401


def _usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.tokens,
        "total_tokens": answer.prompt_tokens + answer.tokens,
    }


def _ending(answer: Answer, request: Completion, **content: Any) -> dict:
    """The part of a reply that says how the answer ended, and what made it."""
    choice = {"index": 0, "finish_reason": "stop" if answer.finished else "length", **content}
    provenance = {
        "route": answer.route,
        "model": answer.model,
        "device": answer.device,
        "caption": answer.caption,
        "adjusted": request.adjustments,
    }
    return {"choices": [choice], "fast_studio": provenance}


def _delta(**delta: str) -> dict:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def _chunks(pieces: Iterator[tuple[str, Answer]], request: Completion) -> Iterator[dict]:
    yield _delta(role="assistant", content="")
    try:
        for text, answer in pieces:  # noqa: B007  The last answer is the final one.
            if text:
                yield _delta(content=text)
    except StudioError as error:
        yield openai_error(str(error), 500)
        return
    yield _ending(answer, request, delta={})
    if (request.stream_options or {}).get("include_usage"):
        yield {"choices": [], "usage": _usage(answer)}


def _server_events(head: dict, chunks: Iterator[dict]) -> Iterator[str]:
    for chunk in chunks:
        yield f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _as_model(person: Person) -> dict:
    return {"id": person.name, "object": "model", "created": 0, "owned_by": "fast-studio"}


def router(site: Site) -> APIRouter:
    study = site.study

    def check_key(request: Request) -> None:
        if not bears(request, people.chat_key(study)):
            raise WrongKey("That is not this study's key. `fast-studio key` prints it.")

    def person_called(name: str) -> Person:
        if person := match_name(people.annotators(study), name):
            return person
        raise Unknown(f"There is nobody called {name!r} in this study. /v1/models lists who is.")

    routes = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @routes.get("/models")
    def models() -> dict:
        labelled = site.space.caches.ready().rows
        everybody = [person for person in people.annotators(study) if person.id in labelled]
        return {"object": "list", "data": list(map(_as_model, everybody))}

    @routes.get("/models/{name:path}")
    def model(name: str) -> dict:
        return _as_model(person_called(name))

    @routes.post("/chat/completions")
    def complete(body: Completion) -> Response:
        person = person_called(body.model)
        pieces = chat.pieces(site.space, person, body.prompt, body.options)
        first = next(pieces)  # So that a refusal is an error status, not a stream that starts well.
        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": person.name,
        }
        if not body.stream:
            _, answer = [first, *pieces][-1]
            ending = _ending(answer, body, message={"role": "assistant", "content": answer.text})
            return JSONResponse(
                head | {"object": "chat.completion", "usage": _usage(answer)} | ending
            )

        return StreamingResponse(
            _server_events(head, _chunks(chain([first], pieces), body)),
            media_type="text/event-stream",
            background=BackgroundTask(pieces.close),
        )

    return routes
