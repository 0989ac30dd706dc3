"""Open a study for a benchmark, and time its discovery."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from annotation import importing
from annotation.labelling.queues import Click, Outcome, Queues
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from benchmarks.instruments.memory import peak_memory
from fast_core.data import Row
from fast_core.errors import StudioError
from storage import features
from storage.people import Person


@contextmanager
def opened(
    studies: Path | None, name: str, rows: Sequence[Row], options: Options | None = None
) -> Iterator[Workspace]:
    """A scored study of these rows. One that is kept in `studies` is discovered only once."""
    with ExitStack() as stack:
        parent = studies or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        space = stack.enter_context(closing(Workspace(parent / name, options, create=True)))
        if not space.study.questionnaire.prompts:
            importing.add_rows(space, rows)
        if features.load(space.study) is None:
            started = time.perf_counter()
            with peak_memory() as peak:
                space.analyse(space.client())
            print(
                f"{name}: {len(space.study.questionnaire.responses):,} responses discovered and "
                f"scored in {time.perf_counter() - started:.0f} s, in {peak() / 1e9:.1f} GB",
                flush=True,
            )
        yield space


def store_click(queues: Queues, person: Person, what: Click) -> Outcome:
    """Store one click, with no next pair. A refusal is raised."""
    outcome = queues.take({person: what})[person]
    if isinstance(outcome, StudioError):
        raise outcome
    return outcome
