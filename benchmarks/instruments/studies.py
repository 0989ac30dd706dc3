"""Open a study for a benchmark, and time its discovery."""

import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil

from annotation.operations import importing
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from fast_core.data import Row
from storage import features


@contextmanager
def opened(
    studies: Path | None, name: str, rows: Sequence[Row], options: Options | None = None
) -> Iterator[Workspace]:
    """A scored study of these rows. One that is kept in `studies` is discovered only once."""
    with ExitStack() as stack:
        parent = studies or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        space = stack.enter_context(closing(Workspace(parent / name, options, create=True)))
        if not space.study.questionnaire.prompts:
            importing.add_rows(space.study, space.queues.trails, rows)
        if features.load(space.study) is None:
            with _measured(f"{name}: {len(space.study.questionnaire.responses):,} responses"):
                space.analyse(space.client())
        yield space


@contextmanager
def _measured(title: str) -> Iterator[None]:
    """Print the block's time, and the most memory that this process and its children held."""
    peak = 0
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        ours = psutil.Process()
        while not done.wait(1):
            with suppress(psutil.NoSuchProcess):
                processes = [ours, *ours.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in processes))

    watcher = threading.Thread(target=watch)
    started = time.perf_counter()
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    seconds = time.perf_counter() - started
    print(f"{title} discovered and scored in {seconds:.0f} s, in {peak / 1e9:.1f} GB", flush=True)
