"""Pass a chat request on to the model server, with the user's taste in its system prompt.

Nothing else in the request or the reply is changed, so whatever the server can do, the caller can.
It does not go through the model worker, which would make callers take turns.
"""

import json
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

import httpx
from fastapi.responses import Response, StreamingResponse
from starlette.background import BackgroundTask

from annotation.answering.answers import steered_how
from annotation.answering.chat import UNKNOWN_HOW
from annotation.labelling.limits import TooMany
from annotation.learning.person_fit import Fitted
from annotation.pages.api.chat_request import Chat
from annotation.pages.errors import openai_error
from fast_core.errors import Unavailable
from fast_core.models.engine import SERVER_DEVICE, WITH_CHANCES, Server

MOST_OPEN = 200
TIMEOUT = httpx.Timeout(600, connect=10, pool=1)  # Seconds.
# These are the caller's to put right. Any other, such as a wrong key, is between us and the server.
CALLERS_FAULTS = (400, 413, 422, 429)
LONGEST_COMPLAINT = 1_000
DONE = "data: [DONE]\n\n"


def with_system_prompt(messages: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    """Add to the caller's own system prompt, as many chat templates take only one."""
    if not text:
        return messages
    first, *rest = messages
    content = first.get("content")
    if first.get("role") in ("system", "developer"):
        if isinstance(content, str):
            return [first | {"content": f"{content}\n\n{text}"}, *rest]
        if isinstance(content, list):
            return [first | {"content": [*content, {"type": "text", "text": text}]}, *rest]
    return [{"role": "system", "content": text}, *messages]


class Proxy:
    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(timeout=TIMEOUT, limits=httpx.Limits(max_connections=MOST_OPEN))

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

    async def answer(
        self, server: Server, request: Chat, fitted: Fitted | None, system_prompt: str
    ) -> Response:
        body = request.model_dump(exclude={"fast_studio"}, exclude_unset=True)
        body |= {
            "model": server.model,
            "messages": with_system_prompt(request.messages, system_prompt),
        }
        how = steered_how(fitted) if fitted else UNKNOWN_HOW
        model = server.model + WITH_CHANCES
        provenance: dict[str, object] = {
            "known_user": fitted is not None,
            "route": "steered" if system_prompt else "base",
            "model": model,
            "device": SERVER_DEVICE,
            "caption": f"{how}. {model} on {SERVER_DEVICE}.",
            "adjusted": [],
        }
        ours = {"model": request.model, "fast_studio": provenance}
        try:
            reply = await self._send(server, body)
            if reply.is_success and "event-stream" in reply.headers.get("content-type", ""):
                events = _relayed(server, reply, ours)
                return StreamingResponse(
                    events, media_type="text/event-stream", background=BackgroundTask(reply.aclose)
                )
            await reply.aread()
        except httpx.PoolTimeout:
            raise TooMany(f"{MOST_OPEN} answers are being written, which is the limit.") from None
        except httpx.HTTPError as error:
            raise Unavailable(
                f"The server of {server.model} did not answer ({type(error).__name__})."
            ) from None

        completion = _as_object(reply.text)
        if not (reply.is_success and completion.get("choices")):
            status = reply.status_code if reply.status_code in CALLERS_FAULTS else 503
            refusal = _refusal(server, completion.get("error") or reply.text, status)
            wait = {name: reply.headers[name] for name in ["retry-after"] if name in reply.headers}
            return Response(json.dumps(refusal), status, wait, "application/json")
        if request.stream:  # The server cannot stream, so its whole answer is one chunk.
            choices = [one | {"delta": one.pop("message", {})} for one in completion["choices"]]
            chunk = completion | ours | {"object": "chat.completion.chunk", "choices": choices}
            return Response(server_event(chunk) + DONE, media_type="text/event-stream")
        return Response(json.dumps(completion | ours), media_type="application/json")

    async def _send(self, server: Server, body: dict[str, Any]) -> httpx.Response:
        headers = {
            "content-type": "application/json",
            "authorization": f"Bearer {server.key or 'none'}",
        }
        url = f"{server.url.rstrip('/')}/chat/completions"
        request = self._client.build_request("POST", url, content=json.dumps(body), headers=headers)
        return await self._client.send(request, stream=True)


def server_event(chunk: dict[str, Any]) -> str:
    return f"data: {json.dumps(chunk)}\n\n"


def _as_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _refusal(server: Server, error: object, status: int) -> dict[str, Any]:
    """The server's error, without its key: servers quote a wrong one back."""
    details = error if isinstance(error, dict) else {}
    complaint = str(details.get("message", error))
    if server.key:
        complaint = complaint.replace(server.key, "[key]")
    message = f"The server of {server.model} answered: {complaint[:LONGEST_COMPLAINT]}"
    refusal = openai_error(message, status, details.get("param"))
    if status in CALLERS_FAULTS:  # Programs act on a code such as context_length_exceeded.
        refusal["error"]["code"] = details.get("code") or status
    return refusal


async def _relayed(
    server: Server, reply: httpx.Response, ours: dict[str, Any]
) -> AsyncIterator[str]:
    """The server's chunks. One that ends an answer says what made it."""
    has_ended = False
    try:
        async for line in _lines(reply):
            chunk = _as_object(line.removeprefix("data:"))
            if chunk.get("error"):
                yield server_event(_refusal(server, chunk["error"], 503))
                return
            if chunk:
                ends = any(choice.get("finish_reason") for choice in chunk.get("choices") or ())
                has_ended |= ends
                yield server_event(chunk | (ours if ends else {"model": ours["model"]}))
    except httpx.HTTPError:
        has_ended = False
    broken = f"The server of {server.model} broke off in the middle of its answer. Ask again."
    yield DONE if has_ended else server_event(openai_error(broken, 503))


async def _lines(reply: httpx.Response) -> AsyncIterator[str]:
    """httpx's own would also break a line at U+2028, which an answer may hold."""
    rest = ""
    async for text in reply.aiter_text():
        *lines, rest = (rest + text).split("\n")
        for line in lines:
            yield line
