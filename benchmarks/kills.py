"""Kill the app outright at random moments of voting, importing and migrating, and check the study after each."""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import httpx

from annotation.labelling import built_in
from annotation.operations import transfer
from annotation.workspace import Workspace
from benchmarks import room
from fast_core.data import Row, ask
from storage import backups, importing, study
from storage.files import row_record, write_records

ROOT, ROWS = Path(__file__).parents[1], 20_000
# The child says when its imports are done, so that the kill falls in the work and not in Python's start.
CHILD = (
    "import sys; from annotation import cli; print(flush=True); sys.exit(cli.main(sys.argv[1:]))"
)


def rows(count: int, people: int = 50) -> list[Row]:
    """Labels by script on the built-in questions. No person has the same pair twice until they run out."""
    questions, rng = built_in.questions("everyday"), random.Random(0)
    pairs = [
        (ask(q["prompt"]), (q["responses"][a], q["responses"][b]))
        for q in questions
        for a in range(4)
        for b in range(a)
    ]
    return [
        Row(
            *pairs[(i // people + 7 * (i % people)) % len(pairs)],
            f"script {i % people}",
            "pick",
            rng.randrange(2),
        )
        for i in range(count)
    ]


def _labels(folder: Path) -> int:
    assert room.lost_or_doubled(folder, []) == []
    with closing(study.Study(folder)) as opened:
        return backups.contents(opened).labels


def _run(words: list[object], kill_after: float | None = None) -> tuple[float, bool]:
    """How long the command's work took, and whether it was killed before it finished."""
    command = [sys.executable, "-c", CHILD, *map(str, words)]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        child.stdout.readline()
        started = time.perf_counter()
        with suppress(subprocess.TimeoutExpired):
            child.wait(kill_after)
        killed = child.poll() is None
        child.kill()
    assert killed or child.returncode == 0
    return time.perf_counter() - started, killed


def while_voting(folder: Path, kills: int, rng: random.Random, *flags: str) -> int:
    """Returns how many labels were acknowledged."""
    acknowledged: list[int] = []

    def keep_voting(annotator: room.Annotator) -> None:
        with suppress(httpx.TransportError), closing(annotator.client):
            while annotator.vote().get("saved"):
                pass

    for _ in range(kills):
        with room.app(folder, *flags) as app, ThreadPoolExecutor(4) as pool:
            annotators = [room.Annotator.join(app.url, f"Voter {i}") for i in range(4)]
            voting = [pool.submit(keep_voting, annotator) for annotator in annotators]
            while (
                not any(annotator.acknowledged for annotator in annotators) and not voting[0].done()
            ):
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 1))
            app.process.kill()
        acknowledged += [showing for annotator in annotators for showing in annotator.acknowledged]
        assert room.lost_or_doubled(folder, acknowledged) == []
    return len(acknowledged)


def _killed_in(
    words: list[object], source: Path, folder: Path, kills: int, rng: random.Random
) -> list[int]:
    """Run a command on copies of a study until it has been killed so often. Returns each copy's label count."""
    words, counts = [*words, "--study", folder], []
    shutil.copytree(source, folder)
    seconds, _ = _run(words)
    assert _labels(folder) == ROWS
    while len(counts) < kills:
        shutil.rmtree(folder)
        shutil.copytree(source, folder)
        if _run(words, rng.uniform(0, seconds * 0.9))[1]:
            counts.append(_labels(folder))
    return counts


def while_importing(scratch: Path, kills: int, rng: random.Random) -> list[int]:
    """An import is all or nothing, and the labels that were there stay."""
    every = rows(ROWS, people=100)
    write_records(scratch / "more.jsonl", [row_record(row) for row in every])
    with closing(study.Study(scratch / "before", create=True)) as before:
        importing.add_rows(before, every[:100])
    counts = _killed_in(
        ["import", scratch / "more.jsonl"], scratch / "before", scratch / "importing", kills, rng
    )
    assert set(counts) <= {100, ROWS}
    return counts


def while_migrating(scratch: Path, kills: int, rng: random.Random) -> None:
    first = study.migrations()[:1]
    with (
        patch.object(study, "migrations", lambda: first),
        closing(study.Study(scratch / "old", create=True)) as old,
    ):
        importing.add_rows(old, rows(ROWS, people=100))
    assert set(_killed_in(["key"], scratch / "old", scratch / "migrating", kills, rng)) == {ROWS}


def main() -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with closing(Workspace(scratch / "voting", create=True)) as space:
            transfer.add_built_in(space)
        print(
            f"16 kills while voting: all {while_voting(scratch / 'voting', 16, rng):,} acknowledged labels stored once"
        )
        counts = while_importing(scratch, 17, rng)
        print(
            f"17 kills while importing: {counts.count(ROWS)} whole imports, {counts.count(100)} that left no trace"
        )
        while_migrating(scratch, 17, rng)
        print(f"17 kills while migrating: all {ROWS:,} labels there each time")


if __name__ == "__main__":
    main()
