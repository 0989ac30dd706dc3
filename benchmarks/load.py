"""A full room on the real server, while the model works and a researcher watches.

    python -m benchmarks.load [--people N ...] [--seconds S] [--million]

The load is made on the same machine, by `crowd`.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, takewhile
from pathlib import Path

import httpx
import numpy as np
import psutil

from annotation import Studio, importing
from annotation.answering.writing import Writing
from annotation.workspace import Workspace
from benchmarks import crowd, room
from benchmarks.instruments import facts
from storage import importing as stored
from storage.study import Study

OVERVIEW_SECONDS = 3.0
MEMORY_SECONDS = 1.0
TUNED = [f"script {i}" for i in range(6)]  # Enough people to keep the worker busy throughout.


def overview_refresher(app: room.App) -> Callable[[], None]:
    """Sign in as the researcher, and return an action that fires the overview's timer event."""
    client = httpx.Client(base_url=f"{app.url}research/", timeout=60, trust_env=False)
    client.get(app.researcher)
    events = client.get("config").json()["dependencies"]
    [event] = [event for event in events if event["api_name"] == "follow_overview"]

    def refresh() -> None:
        call = {"data": [0, None], "fn_index": event["id"], "session_hash": "watcher"}
        client.post("gradio_api/queue/join", json=call).raise_for_status()
        with client.stream("GET", "gradio_api/queue/data?session_hash=watcher") as stream:
            lines = [line for line in stream.iter_lines() if line.startswith("data:")]
        assert any(json.loads(line.removeprefix("data:")).get("success") for line in lines)

    return refresh


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def milliseconds(seconds: list[float]) -> str:
    median, p95, slowest = 1000 * np.percentile(seconds, [50, 95, 100])
    return f"median {median:.0f} ms, p95 {p95:.0f}, slowest {slowest:.0f}"


async def fill_room(app: room.App, people: int, seconds: float) -> list[int]:
    """Have people vote for so long, and return the presentations whose labels were acknowledged."""
    record = crowd.Record()
    voters = [await crowd.Voter().join(app.url, number, record) for number in range(people)]
    server = psutil.Process(app.process.pid)
    processes = dict(zip(("worker", "llama.cpp"), server.children(recursive=True), strict=False))
    processes |= {"server": server, "this script": psutil.Process()}
    megabytes: list[float] = []
    refresh_overview = overview_refresher(app)

    async def note_memory(due: float) -> None:
        megabytes.append(server.memory_info().rss / 1e6)

    end = time.perf_counter() + seconds
    before = {name: cpu_seconds(process) for name, process in processes.items()}
    await asyncio.gather(
        crowd.every(OVERVIEW_SECONDS, lambda due: asyncio.to_thread(refresh_overview), end),
        crowd.every(MEMORY_SECONDS, note_memory, end),
        *(crowd.every(crowd.VOTE_SECONDS, voter.vote, end) for voter in voters),
        *(crowd.every(crowd.STATUS_SECONDS, voter.poll_status, end) for voter in voters),
    )
    shares = [
        f"{name} {(cpu_seconds(process) - before[name]) / seconds:.0%}"
        for name, process in processes.items()
    ]
    for voter in voters:
        voter.leave()

    p95s = [f"{1000 * np.percentile(part, 95):.0f}" for part in np.array_split(record.waits, 10)]
    peaks = [f"{part.max():.0f}" for part in np.array_split(np.array(megabytes), 10)]
    print(
        f"{people} people, {len(record.waits):,} votes: {milliseconds(record.waits)}\n"
        f"  p95 in each tenth: {', '.join(p95s)}\n"
        f"  told busy {record.busy:,} times; any reply: {milliseconds(record.replies)}\n"
        f"  {len(record.errors)} errors {record.errors[:2]}\n"
        f"  share of a core: {', '.join(shares)}\n"
        f"  the server's peak MB in each tenth: {', '.join(peaks)}",
        flush=True,
    )
    return record.acknowledged


@contextmanager
def tuning(folder: Path) -> Iterator[None]:
    command = [*room.APP, "tune", *TUNED, "--study", str(folder)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        next(line for line in process.stderr if "Teaching" in line or "Round 1" in line)
        yield
        print(f"  still tuning at the end: {process.poll() is None}")
        process.kill()


@contextmanager
def answering(folder: Path) -> Iterator[None]:
    """Keep one answer after another being written."""
    started, stop = threading.Event(), threading.Event()
    tokens = []

    def note(progress: object) -> None:
        if isinstance(progress, Writing):
            started.set()

    def keep_asking() -> None:
        with Studio(folder, progress=note) as studio:
            for question in takewhile(lambda _: not stop.is_set(), cycle(facts.DEVELOPMENT)):
                tokens.append(studio.generate(TUNED[0], f"{question} Answer at length.").tokens)

    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(keep_asking)
        while not (started.wait(0.1) or asking.done()):
            pass
        began = time.perf_counter()
        yield
        stop.set()
        asking.result()
    print(f"  wrote {sum(tokens) / (time.perf_counter() - began):.1f} tokens a second meanwhile")


def full_room(folder: Path, people: int, seconds: float, work: str) -> None:
    with room.app(folder) as app:
        room.wait_for_features(app.url)
        with tuning(folder) if work == "tuning" else answering(folder):
            acknowledged = asyncio.run(fill_room(app, people, seconds))
    wrong = room.lost_or_doubled(folder, acknowledged)
    print(f"  of {len(acknowledged):,} acknowledged, lost or doubled: {wrong}")


def time_votes(annotator: room.Annotator) -> str:
    waits = []
    for _ in range(50):
        started = time.perf_counter()
        assert annotator.vote()["saved"]
        waits.append(time.perf_counter() - started)
        time.sleep(0.05)
    return milliseconds(waits)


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


def prepare(folder: Path) -> None:
    with closing(Workspace(folder, create=True)) as space:
        importing.add_everyday(space)
        rows = room.rows(30 * len(TUNED), people=len(TUNED))
        importing.add_rows(space, rows)
        Studio.within(space).score()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--people", type=int, nargs="*", default=[500])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--work", choices=["tuning", "answering"], default="tuning")
    parser.add_argument("--million", action="store_true")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "small")
        prepare(small)
        for people in flags.people:
            copy = shutil.copytree(small, Path(scratch, str(people)))
            full_room(copy, people, flags.seconds, flags.work)
        if flags.million:
            large = shutil.copytree(small, Path(scratch, "large"))
            with closing(Study(large)) as study:
                stored.add_rows(study, room.rows(1_000_000, people=4_000))
            alone(small, "a small study")
            alone(large, "a million labels by 4,000 people")


if __name__ == "__main__":
    main()
