"""Everybody's model behind OpenAI's chat API, with the person's name as the `model`."""

import json
import secrets
import time
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from annotation.pages.http.access import Site, bears
from annotation.pages.http.errors import openai_error
from annotation.service import MOST_TOKENS, Answer, ChatOptions, Person
from fast_core.data import Message
from fast_core.errors import StudioError

Stop = Annotated[str, Field(min_length=1, max_length=200)]
Tokens = Annotated[int | None, Field(ge=1, le=MOST_TOKENS)]


class Unknown(StudioError):
    status = 404


class WrongKey(StudioError):
    status = 401


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]

    @property
    def message(self) -> Message:
        if isinstance(self.content, str):
            text = self.content
        else:
            text = "\n".join(part.text for part in self.content)
        role = "system" if self.role == "developer" else self.role
        return Message(role, text.encode(errors="replace").decode())


class Extras(BaseModel):
    route: Literal["favourites", "style", "adapter", "steered"] | None = None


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
    fast_studio: Extras = Extras()
    # Ignoring any of these would give the caller something other than what they asked for.
    n: Literal[1] | None = None
    tools: Annotated[list, Field(max_length=0)] | None = None
    logprobs: Literal[False] | None = None
    response_format: dict[Literal["type"], Literal["text"]] | None = None

    @property
    def options(self) -> ChatOptions:
        return ChatOptions(
            max_tokens=self.max_completion_tokens or self.max_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            seed=self.seed,
            stops=[self.stop] if isinstance(self.stop, str) else self.stop or [],
            route=self.fast_studio.route,
        )


def _usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.tokens,
        "total_tokens": answer.prompt_tokens + answer.tokens,
    }


def _ending(answer: Answer, **content: Any) -> dict:
    """The part of a reply that says how the answer ended, and what made it."""
    choice = {"index": 0, "finish_reason": "stop" if answer.finished else "length", **content}
    provenance = {
        "route": answer.route,
        "model": answer.model,
        "device": answer.device,
        "caption": answer.caption,
    }
    return {"choices": [choice], "fast_studio": provenance}


def _delta(**delta: str) -> dict:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def _chunks(pieces: Iterator[tuple[str, Answer]], with_usage: bool) -> Iterator[dict]:
    yield _delta(role="assistant", content="")
    try:
        for text, answer in pieces:  # noqa: B007  The last answer is the final one.
            if text:
                yield _delta(content=text)
    except StudioError as error:
        yield openai_error(str(error), 500)
        return
    yield _ending(answer, delta={})
    if with_usage:
        yield {"choices": [], "usage": _usage(answer)}


def _server_events(head: dict, chunks: Iterator[dict]) -> Iterator[str]:
    for chunk in chunks:
        yield f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _as_model(person: Person) -> dict:
    return {"id": person.name, "object": "model", "created": 0, "owned_by": "fast-studio"}


def router(site: Site) -> APIRouter:
    personal = site.service.personal

    def check_key(request: Request) -> None:
        if not bears(request, site.service.hosting.chat_key()):
            raise WrongKey("That is not this study's key. `fast-studio key` prints it.")

    def person_called(name: str) -> Person:
        if person := personal.person_called(name):
            return person
        raise Unknown(f"There is nobody called {name!r} in this study. /v1/models lists who is.")

    routes = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @routes.get("/models")
    def models() -> dict:
        return {"object": "list", "data": list(map(_as_model, personal.people_with_labels()))}

    @routes.get("/models/{name:path}")
    def model(name: str) -> dict:
        return _as_model(person_called(name))

    @routes.post("/chat/completions")
    def complete(body: Completion) -> Response:
        person = person_called(body.model)
        prompt = tuple(turn.message for turn in body.messages)
        pieces = personal.chat(person, prompt, body.options)
        first = next(pieces)  # So that a refusal is an error status, not a stream that starts well.
        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": person.name,
        }
        if not body.stream:
            _, answer = [first, *pieces][-1]
            ending = _ending(answer, message={"role": "assistant", "content": answer.text})
            return JSONResponse(
                head | {"object": "chat.completion", "usage": _usage(answer)} | ending
            )

        with_usage = bool((body.stream_options or {}).get("include_usage"))
        return StreamingResponse(
            _server_events(head, _chunks(chain([first], pieces), with_usage)),
            media_type="text/event-stream",
            background=BackgroundTask(pieces.close),
        )

    return routes
