"""Kill the app at random moments of its work, or fill its disk, and check the study after each.

    python -m benchmarks.kills [--disk FOLDER]

With `--disk`, the studies lie in that folder, and its file system is filled in place of a kill.
Make a small one for it: `mount -t tmpfs -o size=48m tmpfs FOLDER`.
"""

import argparse
import multiprocessing
import random
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from multiprocessing.synchronize import Event
from pathlib import Path

import httpx

from annotation.workspace import Workspace
from benchmarks import chores, room
from benchmarks.chores import Chore
from benchmarks.hazards import FullDisk, Hazard, Kill
from fast_core.errors import StudioError
from storage import backups
from storage.study import ADAPTERS, BACKUPS, ERASING, faults

TIMES = 54
TIMES_IN_TRAINING = 30  # Each waits for a worker to start.
VOTERS = 6
REFUSED = 3  # The exit code of work that ended with a message for its user.
PATIENCE_SECONDS = 120
# Children are forked from a process that has done its imports, so that each starts at once.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([chores.__name__])


def _keep_voting(annotator: room.Annotator) -> None:
    with suppress(httpx.TransportError), closing(annotator.client):
        while annotator.vote().get("saved"):
            pass


def while_voting(folder: Path, hazard: Hazard, times: int, rng: random.Random, *flags: str) -> int:
    """Return how many labels were acknowledged. A server with a full disk is then killed too."""
    acknowledged: list[int] = []
    for run in range(times):
        with room.app(folder, *flags) as app, ThreadPoolExecutor(VOTERS) as threads:
            voters = [room.Annotator.join(app.url, f"Voter {run}.{i}") for i in range(VOTERS)]
            voting = [threads.submit(_keep_voting, voter) for voter in voters]
            while not any(voter.acknowledged for voter in voters) and not voting[0].done():
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.7))
            hazard.strike(app.process.kill)
            time.sleep(rng.uniform(0, 0.7))
            app.process.kill()
        for task, voter in zip(voting, voters, strict=True):
            task.result()
            acknowledged += voter.acknowledged
        assert room.lost_or_doubled(folder, acknowledged) == []
        hazard.clear()
    return len(acknowledged)


def _do(chore: Chore, folder: Path, began: Event) -> None:
    try:
        chore.work(folder, chore.source.parent, began.set)
    except StudioError:
        raise SystemExit(REFUSED) from None


def _run(chore: Chore, folder: Path, hazard: Hazard, after: float) -> float | None:
    """Do a chore on a fresh copy. Return how long it took if it ended before the hazard came."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(chore.source, folder)
    began = processes.Event()
    child = processes.Process(target=_do, args=(chore, folder, began))
    child.start()
    assert began.wait(PATIENCE_SECONDS)
    started = time.perf_counter()
    child.join(after)
    if not child.is_alive():
        assert child.exitcode == 0
        return time.perf_counter() - started
    hazard.strike(child.kill)
    child.join(PATIENCE_SECONDS)
    assert child.exitcode in (0, REFUSED, -9), "It crashed or hung."
    return None


def _labels_left(folder: Path) -> int:
    """Open the study as the app does, check it and its folder, and count its labels."""
    with closing(Workspace(folder)) as space:
        study = space.study
        assert faults(study) == []
        clicks = dict(study.rows("SELECT comment, count(*) FROM labels GROUP BY 1"))
        assert clicks["Ada"] == chores.CLICKS
        labels = backups.contents(study).labels
        adapters = {study.adapter_folder(id_) for (id_,) in study.rows("SELECT id FROM adapters")}
    assert set(folder.glob(f"{ADAPTERS}/*")) == adapters
    for pattern in (ERASING, "study.rewriting*", "study.scratch/*", f"{BACKUPS}/.*"):
        assert not list(folder.glob(pattern))
    if chores.ERASED not in clicks:
        for file in filter(Path.is_file, folder.rglob("*")):
            assert chores.ERASED.encode() not in file.read_bytes()
    return labels


def interrupt(
    chore: Chore, folder: Path, hazard: Hazard, times: int, rng: random.Random
) -> Counter[int]:
    """Interrupt a chore so many times, and count how often each number of labels was left."""
    seconds = _run(chore, folder, hazard, after=PATIENCE_SECONDS)
    assert seconds
    assert _labels_left(folder) == chore.labels_after
    left = Counter[int]()
    while left.total() < times:
        if _run(chore, folder, hazard, after=rng.uniform(0, seconds)) is None:
            if chore.source.name != "old":  # It opens on a full disk too, but for an upgrade.
                Workspace(folder).close()
            hazard.clear()
            left[_labels_left(folder)] += 1
    assert left.keys() <= {chore.labels_before, chore.labels_after}
    return left


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--disk", type=Path)
    disk = parser.parse_args().disk
    rng = random.Random(0)
    hazard = FullDisk(disk, rng) if disk else Kill()
    with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory(dir=disk) as place:
        folder = Path(place, "study")
        every = chores.prepare(Path(inputs))
        chores.write_toy(Path(inputs))
        for name, chore in every.items():
            times = TIMES_IN_TRAINING if name == "training" else TIMES
            left = interrupt(chore, folder, hazard, times, rng)
            print(
                f"{times} times while {name}, from {chore.labels_before:,} labels to "
                f"{chore.labels_after:,}. Times that each was left: {dict(left)}",
                flush=True,
            )
        shutil.rmtree(folder)
        shutil.copytree(every["importing"].source, folder)
        toy = Path(inputs, "toy")
        flags = ["--model", str(toy / "model"), "--embedder", str(toy / "embedder")]
        acknowledged = while_voting(folder, hazard, TIMES, rng, *flags)
        print(f"{TIMES} times while voting: all {acknowledged:,} acknowledged labels stored once")


if __name__ == "__main__":
    main()
