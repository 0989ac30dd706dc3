"""A model server on loopback that takes on the manners of real ones. Tests name their sources."""

import json
import math
import re
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fast_core.models.engine import Server

THOUGHT = "Is it a 1? Or 2? Let me weigh it up once more. " * 3
ANSWER = "Boil the kettle first, then pour it over the leaves."
SIZE = {"name": "Size", "question": "How big?", "low": "small", "high": "big"}


def reply_to(text):
    """It rates an answer by its length, proposes one feature, and otherwise makes tea."""
    if '"name"' in text:
        return json.dumps([SIZE])
    if "digit" in text or "1 or 2" in text:
        answer = text.partition("Answer:")[2].partition("Rate the")[0]
        return str(1 + min(len(answer) // 100, 4))
    return ANSWER


@dataclass
class Manners:
    objection: object = lambda request: None  # The error body, if it has one.
    status: int = 400  # Of an objection.
    failures: list = field(default_factory=list)  # Bodies for the next replies, sent with a 200.
    reply: object = reply_to
    thinks: str = ""  # Where: "apart", "tagged", or "unopened" with no opening tag.
    is_quiet: object = lambda request: False  # Whether the request turns thinking off.
    listing: dict = field(default_factory=dict)


class Service(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.server = Server(f"http://127.0.0.1:{self.server_port}/v1", "m")
        self.manners = Manners()
        self.answered = []

    def behave(self, **manners):
        self.manners = replace(self.manners, **manners)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body, kind="application/json"):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.send(200, {"object": "list", "data": [{"id": "m"} | self.server.manners.listing]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if objection := self.server.manners.objection(request):
            self.send(self.server.manners.status, {"error": objection})
        elif self.server.manners.failures:
            self.fail(self.server.manners.failures.pop(), request)
        elif request["model"] != "m":
            self.send(404, {"error": {"message": "The model does not exist."}})
        else:
            self.server.answered.append(request)
            self.complete(request)

    def fail(self, body, request):
        if request.get("stream"):
            self.send(200, f"data: {json.dumps(body)}\n\n", "text/event-stream")
        else:
            self.send(200, body)

    def complete(self, request):
        manners = self.server.manners
        thinks = "" if manners.is_quiet(request) else manners.thinks
        opening = "<think>" if thinks == "tagged" else ""
        thought = f"{opening}{THOUGHT}</think>\n\n" if thinks else ""
        whole = re.findall(r"\w+|\W", thought + manners.reply(request["messages"][-1]["content"]))
        tokens = whole[: request.get("max_tokens") or request["max_completion_tokens"]]
        message = {"role": "assistant", "content": "".join(tokens)}
        if thinks == "apart":
            reasoning, _, content = message["content"].partition("</think>")
            message |= {"reasoning": reasoning, "content": content or None}
        ending = {"finish_reason": "stop" if tokens == whole else "length"}

        if request.get("stream"):
            choices = [{"delta": {"content": letter}} for letter in message["content"] or ""]
            events = [json.dumps({"choices": [one]}) for one in [*choices, {"delta": {}} | ending]]
            body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
            self.send(200, body, "text/event-stream")
            return
        choice = {"message": message} | ending
        if request.get("logprobs"):  # Each token has 0.75, and a "3" in its place the rest.
            other = {"token": "3", "logprob": math.log(0.25)}
            drawn = [{"token": token, "logprob": math.log(0.75)} for token in tokens]
            choice["logprobs"] = {"content": [t | {"top_logprobs": [t, other]} for t in drawn]}
        self.send(200, {"choices": [choice]})


@pytest.fixture
def service():
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def served(toy_space, service):
    """The toy study, with the service as its --server."""
    toy_space.options = replace(toy_space.options, server=service.server)
    return toy_space
