"""How fast /v1 is on the real server, with many users stored and the default models.

The model server is a mock that answers at once. The load is made on the same machine.
"""

import argparse
import asyncio
import json
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import psutil

from annotation import importing, users
from annotation.learning import built_in
from annotation.workspace import Workspace
from benchmarks import crowd, room
from benchmarks.feedback import World
from benchmarks.instruments.studies import opened
from benchmarks.instruments.tagged import Tagged
from benchmarks.load import milliseconds
from fast_core.data import Row
from storage import people

EDITS_EACH = 10
CALLS_A_SECOND = 20
REPEATS = 50
ANSWER = "food, travel, money, work, health, science"  # It also serves as a proposal of topics.
TEA = [{"role": "user", "content": "How do I make tea?"}]
STYLES, TOPICS = Tagged("styles"), Tagged("free-time")


class Instant(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = "delta" if request.get("stream") else "message"
        reply = json.dumps({"choices": [{key: {"content": ANSWER}, "finish_reason": "stop"}]})
        self.send_response(200)
        self.send_header(
            "content-type", "text/event-stream" if key == "delta" else "application/json"
        )
        self.end_headers()
        self.wfile.write((f"data: {reply}\n\n" if key == "delta" else reply).encode())


@contextmanager
def instant_server() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Instant) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def prepare(folder: Path, count: int) -> None:
    """Store the users, and two more whose tastes are learned in full."""
    rng = np.random.default_rng(0)
    rows = STYLES.rows
    with closing(Workspace(folder)) as space:
        for name, tagged, tag in (("style", STYLES, "brief"), ("content", TOPICS, "food")):
            person, _ = users.find_or_create(space.study, name)
            for edit in World(tagged.responses).edits(tagged.tagged_with(tag), rng):
                users.give(space, person, edit)
            print(f"{name}: {space.caught_up(space.client(), person).preferences}", flush=True)
        edits = [
            Row(
                row.prompt,
                (f"{row.responses[0]} {user}", row.responses[1]),
                f"user {user}",
                "pick",
                0,
                private="edit",
            )
            for user in range(count)
            for row in random.Random(user).sample(rows, EDITS_EACH)
        ]
        importing.add_rows(space, edits)


def timed(call: Callable[[int], object]) -> list[float]:
    seconds = []
    for number in range(REPEATS + 1):
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    return seconds[1:]  # The first may load a model.


def first_token(client: httpx.Client, url: str, model: str) -> None:
    body = {"model": model, "messages": TEA, "stream": True}
    with client.stream("POST", f"{url}/chat/completions", json=body) as reply:
        first, *_ = reply.raise_for_status().iter_lines()  # The first token is also the last.
        assert ANSWER in first


def answering(client: httpx.Client, api: str, server: str) -> None:
    for title, url, model in (
        ("straight to the server", server, "any"),
        ("through the app, an unknown user", api, "nobody"),
        ("through the app, a user with a taste", api, "content"),
    ):
        waits = timed(lambda _: first_token(client, url, model))  # noqa: B023
        print(f"first token {title}: {milliseconds(waits)}")
    for user, tagged in (("style", STYLES), ("content", TOPICS), ("content", STYLES)):
        texts = [response.text for response in tagged.responses]

        def rerank(number: int, user: str = user, texts: list[str] = texts) -> None:
            candidates = [f"{text} ({number})" for text in random.Random(number).sample(texts, 8)]
            body = {"messages": TEA, "candidates": candidates}
            assert client.post(f"{api}/users/{user}/rerank", json=body).json()["personalised"]

        words = np.mean([len(text.split()) for text in texts])
        print(
            f"reranking 8 of {words:.0f} words by {user}: {milliseconds(timed(rerank))}", flush=True
        )


async def giving(app: room.App, headers: dict[str, str], count: int, seconds: float) -> None:
    """Post new edits at a steady rate, each timed from when it was due."""
    rng, rows = random.Random(0), STYLES.rows
    server = psutil.Process(app.process.pid)
    waits: list[float] = []
    megabytes: list[list[float]] = []

    async with httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as client:

        async def post(due: float) -> None:
            row = rng.choice(rows)
            messages = [{"role": "user", "content": f"{row.prompt[0].content} {due}"}]
            body = {"messages": messages, "answer": row.responses[0], "edited": row.responses[1]}
            path = f"{app.url}v1/users/user {rng.randrange(count)}/feedback"
            assert (await client.post(path, json=body)).raise_for_status().json()["created"]
            waits.append(time.perf_counter() - due)

        async def note_memory(due: float) -> None:
            worker = sum(child.memory_info().rss for child in server.children(recursive=True))
            megabytes.append([server.memory_info().rss / 1e6, worker / 1e6])

        end = time.perf_counter() + seconds
        callers = (crowd.every(1, post, end) for _ in range(CALLS_A_SECOND))
        await asyncio.gather(crowd.every(1, note_memory, end), *callers)
    print(f"{len(waits):,} feedback calls: {milliseconds(waits)}")
    for name, sizes in zip(("server", "worker"), np.array(megabytes).T, strict=True):
        peaks = [f"{part.max():.0f}" for part in np.array_split(sizes, 10)]
        print(f"  the {name}'s peak MB in each tenth: {', '.join(peaks)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--studies", type=Path, help="kept here")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, instant_server() as server:
        kept = flags.studies or Path(scratch)
        name = f"{flags.users} users"
        if not (kept / name).exists():
            with opened(kept, name, built_in.unlabelled_rows("everyday")):
                pass
            prepare(kept / name, flags.users)
        folder = shutil.copytree(kept / name, Path(scratch, "served"))
        with closing(Workspace(folder)) as space:
            headers = {"authorization": f"Bearer {people.chat_key(space.study)}"}
        with (
            room.app(folder, "--server", server, "--server-model", "mock") as app,
            httpx.Client(headers=headers, timeout=600, trust_env=False) as client,
        ):
            room.wait_for_features(app.url)
            answering(client, f"{app.url}v1", server)
            asyncio.run(giving(app, headers, flags.users, flags.seconds))
            started = time.perf_counter()
            client.delete(f"{app.url}v1/users/user 0").raise_for_status()
            print(f"deleting a user: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
