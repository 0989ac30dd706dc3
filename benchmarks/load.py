"""A full room on the real server: annotators vote every two seconds while somebody tunes and a researcher watches.

    python -m benchmarks.load [--people N ...] [--seconds S] [--million]

The load is made on the same machine. Each annotator also polls the status line and holds Gradio's heartbeat open.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import numpy as np
import psutil

from annotation.learning import steps
from annotation.operations import transfer
from annotation.workspace import Workspace
from benchmarks import kills, room
from storage import importing
from storage.study import Study

VOTE_SECONDS, STATUS_SECONDS, OVERVIEW_SECONDS = 2.0, 5.0, 3.0
TUNED = [f"script {i}" for i in range(6)]  # Enough people to keep the worker busy throughout.


def every(seconds: float, work: Callable[[float], object], stop: threading.Event) -> None:
    """On a fixed schedule. `work` is told when it was due, so that falling behind counts against the app."""
    due = time.perf_counter() + random.uniform(0, seconds)
    while not stop.wait(max(due - time.perf_counter(), 0)):
        work(due)
        due += seconds


def watcher(app: room.App) -> Callable[[float], None]:
    """Fires the overview's timer event as the researcher's page does."""
    client = httpx.Client(base_url=f"{app.url}research/", timeout=60, trust_env=False)
    client.get(app.researcher)
    [event] = [
        event
        for event in client.get("config").json()["dependencies"]
        if event["api_name"] == "show_overview"
    ]

    def refresh(due: float) -> None:
        call = {"data": [None, None], "fn_index": event["id"], "session_hash": "watcher"}
        client.post("gradio_api/queue/join", json=call).raise_for_status()
        with client.stream("GET", "gradio_api/queue/data?session_hash=watcher") as stream:
            messages = [
                json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")
            ]
        assert any(message.get("success") for message in messages)

    return refresh


def fill_room(app: room.App, people: int, seconds: float) -> list[int]:
    """Returns the showings whose labels were acknowledged."""
    annotators = [room.Annotator.join(app.url, f"Voter {i}") for i in range(people)]
    waits, errors, memory, stop = [], [], [], threading.Event()

    def voter(annotator: room.Annotator) -> Callable[[float], None]:
        def vote(due: float) -> None:
            try:
                if not (reply := annotator.vote()).get("saved") or "error" in reply:
                    errors.append(reply)
            except (httpx.HTTPError, ValueError) as error:
                errors.append(error)
            waits.append(time.perf_counter() - due)

        return vote

    server = psutil.Process(app.process.pid)
    tasks = [
        (OVERVIEW_SECONDS, watcher(app)),
        (1.0, lambda due: memory.append(server.memory_info().rss / 1e6)),
    ]
    tasks += [(VOTE_SECONDS, voter(annotator)) for annotator in annotators]
    tasks += [
        (STATUS_SECONDS, lambda due, a=a: a.client.get("api/status").raise_for_status())
        for a in annotators
    ]
    with ExitStack() as streams, ThreadPoolExecutor(len(tasks)) as pool:
        for i, annotator in enumerate(annotators):
            streams.enter_context(annotator.client.stream("GET", f"gradio_api/heartbeat/voter{i}"))
        used = sum(server.cpu_times()[:2])
        running = [pool.submit(every, *task, stop) for task in tasks]
        time.sleep(seconds)
        stop.set()
        used = sum(server.cpu_times()[:2]) - used
        errors += [task.exception() for task in running if task.exception()]
    median, p95, most = 1000 * np.percentile(waits, [50, 95, 100])
    thirds = ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(memory), 3))
    print(
        f"{people} people, {len(waits):,} votes: median {median:.0f} ms, p95 {p95:.0f}, slowest {most:.0f}; "
        f"{len(errors)} errors {errors[:2]}; {used / seconds:.0%} of a core; peak MB in each third: {thirds}",
        flush=True,
    )
    return [showing for annotator in annotators for showing in annotator.acknowledged]


def full_room(folder: Path, people: int, seconds: float) -> None:
    with room.app(folder) as app:
        room.wait_for_features(app.url)
        command, quiet = [*room.APP, "tune", *TUNED, "--study", str(folder)], subprocess.DEVNULL
        with subprocess.Popen(command, stdout=quiet, stderr=subprocess.PIPE, text=True) as tuning:
            while (line := tuning.stderr.readline()) and "Round 1" not in line:
                pass
            acknowledged = fill_room(app, people, seconds)
            print(f"  still tuning at the end: {tuning.poll() is None}")
            tuning.kill()
    print(
        f"  of {len(acknowledged):,} acknowledged, lost or doubled: {room.lost_or_doubled(folder, acknowledged)}"
    )


def alone(folder: Path, name: str) -> None:
    started = time.perf_counter()
    Workspace(folder).close()
    opened, started = time.perf_counter() - started, time.perf_counter()

    def votes() -> str:
        waits = []
        for _ in range(50):
            before = time.perf_counter()
            assert annotator.vote()["saved"]
            waits.append(1000 * (time.perf_counter() - before))
            time.sleep(0.05)
        return "median {:.0f} ms, p95 {:.0f}".format(*np.percentile(waits, [50, 95]))

    with room.app(folder) as app:
        annotator = room.Annotator.join(app.url, "Voter")
        print(
            f"{name}: opens in {opened:.2f} s; app's start to first pair {time.perf_counter() - started:.1f} s"
        )
        print(f"  votes at once: {votes()}", flush=True)
        room.wait_for_features(app.url)
        ready, size = (
            time.perf_counter() - started,
            psutil.Process(app.process.pid).memory_info().rss / 1e9,
        )
        print(
            f"  profiles ready after {ready:.0f} s, in {size:.1f} GB; votes then: {votes()}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--people", type=int, nargs="*", default=[100])
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--million", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "small")
        with closing(Workspace(small, create=True)) as space:
            transfer.add_built_in(space)
            transfer.add_rows(space, kills.rows(30 * len(TUNED), len(TUNED)))
            steps.score(space.work())
        for people in given.people:
            full_room(shutil.copytree(small, Path(scratch, str(people))), people, given.seconds)
        if given.million:
            large = shutil.copytree(small, Path(scratch, "large"))
            with closing(Study(large)) as study:
                importing.add_rows(study, kills.rows(1_000_000, people=4_000))
            alone(small, "a small study")
            alone(large, "a million labels by 4,000 people")


if __name__ == "__main__":
    main()
