"""Everybody's model behind OpenAI's chat API, with the person's name as the `model`."""

import json
import secrets
import time
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.background import BackgroundTask

from annotation.answering import chat
from annotation.answering.answers import MOST_TOKENS, Answer
from annotation.answering.chat import ChatOptions
from annotation.pages.access import Site, bears
from annotation.pages.gate import openai_error
from annotation.runtime.live_study import match_name
from fast_core.data import Message, Prompt
from fast_core.errors import StudioError
from storage import people
from storage.people import Person

Stop = Annotated[str, Field(max_length=200)]
ROLES = {"developer": "system", "tool": "user", "function": "user"}
MOST_NAMED = 20  # Of the parameters that were ignored.


class Part(BaseModel):
    type: str
    text: str = ""


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        if isinstance(self.content, str):
            return [Part(type="text", text=self.content)]
        return self.content or []

    @property
    def is_a_tools(self) -> bool:
        return self.role in ("tool", "function")

    @property
    def message(self) -> Message:
        text = "\n".join(part.text for part in self.parts if part.type == "text")
        if text and self.is_a_tools:
            text = f"A tool returned:\n{text}"
        return Message(ROLES.get(self.role, self.role), text.encode(errors="replace").decode())


class Extras(BaseModel):
    route: Literal["steered", "adapter"] | None = None


class Completion(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: str
    messages: list[Turn] = Field(min_length=1, max_length=1_000)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    fast_studio: Extras = Extras()
    # Ignoring any of these would give the caller something other than what they asked for.
    n: Literal[1] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    logprobs: Literal[False] | None = None
    response_format: dict[Literal["type"], Literal["text"]] | None = None

    @property
    def prompt(self) -> Prompt:
        """The turns that have text. An assistant's call of a tool, for one, has none."""
        messages = [turn.message for turn in self.messages]
        with_text = tuple(message for message in messages if message.content.strip())
        last = self.messages[-1]
        if not with_text or (last.role == "user" and not last.message.content.strip()):
            raise StudioError("The last message has no text, and only text is read.")
        return with_text

    @property
    def _tokens_asked(self) -> int:
        """Zero where there is no limit, which some clients write as -1."""
        return max(self.max_completion_tokens or self.max_tokens or 0, 0)

    @property
    def options(self) -> ChatOptions:
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return ChatOptions(
            max_tokens=min(self._tokens_asked, MOST_TOKENS) or None,
            temperature=self.temperature,
            top_p=self.top_p,
            seed=self.seed,
            stops=[stop for stop in stops if stop],
            route=self.fast_studio.route,
        )

    @property
    def adjustments(self) -> list[str]:
        """Each way in which the request was not taken as it stood."""
        found = []
        if self._tokens_asked > MOST_TOKENS:
            found.append(f"max_tokens was lowered to {MOST_TOKENS}")
        ignored = [name for name, value in (self.model_extra or {}).items() if value]
        found += [f"{ascii(name)[1:-1][:80]} was ignored" for name in ignored[:MOST_NAMED]]
        if any(part.type != "text" for turn in self.messages for part in turn.parts):
            found.append("content other than text was ignored")
        if any(not turn.message.content.strip() for turn in self.messages):
            found.append("messages with no text were ignored")
        if any(turn.is_a_tools for turn in self.messages):
            found.append("tools' results were read as messages from the user")
        return found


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
