"""A model server of our own on loopback, which can be made to misbehave."""

import json
import math
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Faulty(ThreadingHTTPServer):
    """Rates a text by its length. `faults` lists what to do to the next requests, and `then` to all after them."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}/v1", threading.Lock()
        self.faults, self.then, self.chances = [], None, True
        self.answered, self.keys, self.open, self.most_open = [], set(), 0, 0


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body, length=None):
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"content-type": "application/json", "retry-after-ms": 5}.items():
                self.send_header(name, value)
            self.send_header("content-length", length or len(body))
            self.end_headers()
            self.wfile.write(body.encode())

    def do_POST(self):
        server, asked = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["content-length"]))),
        )
        with server.lock:
            fault = server.faults.pop(0) if server.faults else server.then
            server.keys.add(self.headers["authorization"])
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        time.sleep(1.5 if fault == "slow" else 0.003)
        with server.lock:
            server.open -= 1
        text = asked["messages"][-1]["content"]
        digit = str(1 + min(len(text.partition("Answer:")[2].partition("Rate the")[0]) // 100, 4))
        choice = {
            "message": {"role": "assistant", "content": f"Rating: {digit}"},
            "finish_reason": "stop",
        }
        if '"name"' in text:
            named = [{"name": "Size", "question": "How big?", "low": "small", "high": "big"}]
            choice["message"]["content"] = json.dumps(named)
        if asked.get("logprobs") and server.chances:
            top = [
                {"token": token, "logprob": math.log(p)}
                for token, p in ((f" {digit}", 0.6), ("3", 0.2), ("x", 0.2))
            ]
            places = [
                {"token": "Rating:", "logprob": 0, "top_logprobs": []},
                top[0] | {"top_logprobs": top},
            ]
            choice["logprobs"] = {"content": places}
        body = json.dumps({"choices": [choice]})
        if isinstance(fault, int) or (asked.get("logprobs") and server.chances is None):
            self.send(
                fault or 400,
                json.dumps({"error": {"message": f"No, {self.headers['authorization']}"}}),
            )
        elif fault in ("dropped", "half"):
            self.send(200, body[:20], len(body) if fault == "dropped" else None)
        else:
            server.answered.append(text)
            self.send(200, body)


@pytest.fixture
def faulty():
    with Faulty() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()
