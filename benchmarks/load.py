"""A full room on the real server, while somebody tunes and a researcher watches.

    python -m benchmarks.load [--people N ...] [--seconds S] [--million]

The load is made on the same machine. Each annotator votes every two seconds, polls the status line
and holds Gradio's heartbeat open.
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
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil

from annotation import commands
from annotation.operations import importing
from annotation.workspace import Workspace
from benchmarks import kills, room
from storage import importing as stored
from storage.study import Study

VOTE_SECONDS = 2.0
STATUS_SECONDS = 5.0
OVERVIEW_SECONDS = 3.0
MEMORY_SECONDS = 1.0
TUNED = [f"script {i}" for i in range(6)]  # Enough people to keep the worker busy throughout.
Action = Callable[[float], None]  # Is told the moment at which it was due.


def every(seconds: float, action: Action, stop: threading.Event) -> None:
    """Repeat an action on a fixed schedule, so that falling behind counts against the app."""
    due = time.perf_counter() + random.uniform(0, seconds)
    while not stop.wait(max(due - time.perf_counter(), 0)):
        action(due)
        due += seconds


def overview_refresher(app: room.App) -> Action:
    """Sign in as the researcher, and return an action that fires the overview's timer event."""
    client = httpx.Client(base_url=f"{app.url}research/", timeout=60, trust_env=False)
    client.get(app.researcher)
    events = client.get("config").json()["dependencies"]
    [event] = [event for event in events if event["api_name"] == "show_overview"]

    def refresh(due: float) -> None:
        call = {"data": [None, None], "fn_index": event["id"], "session_hash": "watcher"}
        client.post("gradio_api/queue/join", json=call).raise_for_status()
        with client.stream("GET", "gradio_api/queue/data?session_hash=watcher") as stream:
            lines = [line for line in stream.iter_lines() if line.startswith("data:")]
        assert any(json.loads(line.removeprefix("data:")).get("success") for line in lines)

    return refresh


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def fill_room(app: room.App, people: int, seconds: float) -> list[int]:
    """Have people vote for so long, and return the showings whose labels were acknowledged."""
    annotators = [room.Annotator.join(app.url, f"Voter {i}") for i in range(people)]
    server = psutil.Process(app.process.pid)
    waits: list[float] = []
    errors: list[object] = []
    megabytes: list[float] = []

    def vote(annotator: room.Annotator, due: float) -> None:
        try:
            reply = annotator.vote()
            if not reply.get("saved") or "error" in reply:
                errors.append(reply)
        except (httpx.HTTPError, ValueError) as error:
            errors.append(error)
        waits.append(time.perf_counter() - due)

    def poll_status(annotator: room.Annotator, due: float) -> None:
        annotator.client.get("api/status").raise_for_status()

    def note_memory(due: float) -> None:
        megabytes.append(server.memory_info().rss / 1e6)

    schedule = [(OVERVIEW_SECONDS, overview_refresher(app)), (MEMORY_SECONDS, note_memory)]
    for annotator in annotators:
        schedule.append((VOTE_SECONDS, partial(vote, annotator)))
        schedule.append((STATUS_SECONDS, partial(poll_status, annotator)))

    stop = threading.Event()
    with ExitStack() as streams, ThreadPoolExecutor(len(schedule)) as threads:
        for i, annotator in enumerate(annotators):
            streams.enter_context(annotator.client.stream("GET", f"gradio_api/heartbeat/voter{i}"))
        cpu_before = cpu_seconds(server)
        running = [threads.submit(every, period, action, stop) for period, action in schedule]
        time.sleep(seconds)
        stop.set()
        core_share = (cpu_seconds(server) - cpu_before) / seconds
        errors += [task.exception() for task in running if task.exception()]

    median, p95, slowest = 1000 * np.percentile(waits, [50, 95, 100])
    peaks = ", ".join(f"{third.max():.0f}" for third in np.array_split(np.array(megabytes), 3))
    print(
        f"{people} people, {len(waits):,} votes: "
        f"median {median:.0f} ms, p95 {p95:.0f}, slowest {slowest:.0f}; "
        f"{len(errors)} errors {errors[:2]}; "
        f"{core_share:.0%} of a core; peak MB in each third: {peaks}",
        flush=True,
    )
    return [showing for annotator in annotators for showing in annotator.acknowledged]


def full_room(folder: Path, people: int, seconds: float) -> None:
    command = [*room.APP, "tune", *TUNED, "--study", str(folder)]
    with room.app(folder) as app:
        room.wait_for_features(app.url)
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as tuning:
            assert tuning.stderr
            for line in tuning.stderr:
                if "Round 1" in line:
                    break
            acknowledged = fill_room(app, people, seconds)
            print(f"  still tuning at the end: {tuning.poll() is None}")
            tuning.kill()
    wrong = room.lost_or_doubled(folder, acknowledged)
    print(f"  of {len(acknowledged):,} acknowledged, lost or doubled: {wrong}")


def time_votes(annotator: room.Annotator) -> str:
    milliseconds = []
    for _ in range(50):
        started = time.perf_counter()
        assert annotator.vote()["saved"]
        milliseconds.append(1000 * (time.perf_counter() - started))
        time.sleep(0.05)
    median, p95 = np.percentile(milliseconds, [50, 95])
    return f"median {median:.0f} ms, p95 {p95:.0f}"


def alone(folder: Path, name: str) -> None:
    """Time a study's opening and one person's votes, before and after the profiles are ready."""
    started = time.perf_counter()
    Workspace(folder).close()
    to_open = time.perf_counter() - started

    started = time.perf_counter()
    with room.app(folder) as app:
        annotator = room.Annotator.join(app.url, "Voter")
        to_pair = time.perf_counter() - started
        print(f"{name}: opens in {to_open:.2f} s; app's start to first pair {to_pair:.1f} s")
        print(f"  votes at once: {time_votes(annotator)}", flush=True)
        room.wait_for_features(app.url)
        to_profiles = time.perf_counter() - started
        gigabytes = psutil.Process(app.process.pid).memory_info().rss / 1e9
        print(
            f"  profiles ready after {to_profiles:.0f} s, in {gigabytes:.1f} GB; "
            f"votes then: {time_votes(annotator)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--people", type=int, nargs="*", default=[100])
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--million", action="store_true")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "small")
        with closing(Workspace(small, create=True)) as space:
            importing.add_everyday(space.study, space.queues.trails)
            rows = kills.rows(30 * len(TUNED), people=len(TUNED))
            importing.add_rows(space.study, space.queues.trails, rows)
            commands.score(space, space.client())
        for people in flags.people:
            copy = shutil.copytree(small, Path(scratch, str(people)))
            full_room(copy, people, flags.seconds)
        if flags.million:
            large = shutil.copytree(small, Path(scratch, "large"))
            with closing(Study(large)) as study:
                stored.add_rows(study, kills.rows(1_000_000, people=4_000))
            alone(small, "a small study")
            alone(large, "a million labels by 4,000 people")


if __name__ == "__main__":
    main()
