"""Everybody's model behind OpenAI's chat API, with the person's name as the `model`."""

import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from annotation.answering import answers, chat
from annotation.answering.answers import Answer
from annotation.labelling import people
from annotation.learning import steps
from annotation.pages.http.access import Site, bears
from fast_core.data import Message
from fast_core.errors import StudioError
from storage.people import Person, annotators, chat_key

Stop = Annotated[str, Field(min_length=1, max_length=200)]
Tokens = Annotated[int | None, Field(ge=1, le=answers.MOST_TOKENS)]


class Unknown(StudioError):
    status = 404


class WrongKey(StudioError):
    status = 401


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Part]

    @property
    def message(self) -> Message:
        text = self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)
        return Message(self.role.replace("developer", "system"), text.encode(errors="replace").decode())


class Completion(BaseModel):
    model: str
    messages: list[Turn] = Field(min_length=1, max_length=1_000)
    max_tokens: Tokens = None
    max_completion_tokens: Tokens = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=4)] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    # Ignoring any of these would give the caller something other than what they asked for.
    n: Literal[1] | None = None
    tools: Annotated[list, Field(max_length=0)] | None = None
    logprobs: Literal[False] | None = None
    response_format: dict[Literal["type"], Literal["text"]] | None = None


def error_body(message: str, status: int) -> dict:
    kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": "server_error" if status >= 500 else kind, "code": status}}


def _usage(answer: Answer) -> dict[str, int]:
    asked, written = answer.prompt_tokens, answer.tokens
    return {"prompt_tokens": asked, "completion_tokens": written, "total_tokens": asked + written}


def _ending(answer: Answer, **content: Any) -> dict:
    made = {name: getattr(answer, name) for name in ("route", "model", "device", "caption")}
    choice = {"index": 0, "finish_reason": "stop" if answer.finished else "length", **content}
    return {"choices": [choice], "fast_studio": made}


def _chunks(pieces: Iterator[tuple[str, Answer]], with_usage: bool) -> Iterator[dict]:
    yield {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}]}
    try:
        for text, answer in pieces:  # noqa: B007  The last answer is the final one.
            if text:
                yield {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": None}]}
    except StudioError as error:
        yield error_body(str(error), 500)
        return
    yield _ending(answer, delta={})
    if with_usage:
        yield {"choices": [], "usage": _usage(answer)}


def chat_routes(site: Site) -> APIRouter:
    space = site.space

    def check_key(request: Request) -> None:
        if not bears(request, chat_key(space.study)):
            raise WrongKey("That is not this study's key. `fast-studio key` prints it.")

    router = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    def listed(name: str) -> dict:
        return {"id": name, "object": "model", "created": 0, "owned_by": "fast-studio"}

    def named(name: str) -> Person:
        if person := people.match(annotators(space.study), name):
            return person
        raise Unknown(f"There is nobody called {name!r} in this study. /v1/models lists who is.")

    @router.get("/models")
    def models() -> dict:
        analysis = steps.ready(space)
        present = [person for person in annotators(space.study) if person.id in analysis.rows]
        return {"object": "list", "data": [listed(person.name) for person in present]}

    @router.get("/models/{name:path}")
    def model(name: str) -> dict:
        return listed(named(name).name)

    @router.post("/chat/completions")
    def complete(asked: Completion) -> Response:
        person = named(asked.model)
        given = {"max_tokens": asked.max_completion_tokens or asked.max_tokens}
        given |= {name: getattr(asked, name) for name in ("temperature", "top_p")}
        decoding = replace(answers.DECODING, **{name: value for name, value in given.items() if value is not None})
        seed = secrets.randbits(31) if asked.seed is None else asked.seed % 2**63
        stops = [asked.stop] if isinstance(asked.stop, str) else asked.stop or []
        pieces = chat.pieces(space, person, tuple(turn.message for turn in asked.messages), decoding, seed, stops)
        first = next(pieces)  # So that a refusal is an error status, not a stream that starts well.
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": person.name}
        if not asked.stream:
            answer = [first, *pieces][-1][1]
            ending = _ending(answer, message={"role": "assistant", "content": answer.text})
            return JSONResponse(head | {"object": "chat.completion", "usage": _usage(answer)} | ending)

        chunks = _chunks(chain([first], pieces), bool((asked.stream_options or {}).get("include_usage")))
        lines = (json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks)
        events = (f"data: {line}\n\n" for line in chain(lines, ["[DONE]"]))
        return StreamingResponse(events, media_type="text/event-stream", background=BackgroundTask(pieces.close))

    return router
