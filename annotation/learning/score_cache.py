"""Rate only what the study has no score for, and save as it goes so that stopping loses little."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fast_core.data import Progress, Report, Response, response_id
from fast_core.errors import Cancelled
from fast_core.features import Feature
from fast_core.models import served
from fast_core.scoring.scorers import Rated
from storage import scores
from storage.study import Study


@dataclass(frozen=True)
class Rater:
    rate: Callable[[list[Feature], list[Response], Report], Rated]
    device: Callable[[], str]
    chunk: int  # Responses between two saves.
    width: int  # Chunks that can be rated at once.


def cached_scores(
    study: Study, features: Sequence[Feature], responses: Sequence[Response], rater: Rater, report: Report
) -> Rated:
    ids = np.array([response_id(response) for response in responses], dtype=np.int64)
    _, first, place = np.unique(ids, return_index=True, return_inverse=True)
    held = scores.load(study, [feature.key for feature in features], ids[first])
    lacking = np.isnan(held.values)
    # New responses lack every feature and old ones lack the new features: one pass for each such pattern.
    chunks = [
        (part, np.flatnonzero(pattern))
        for pattern in np.unique(lacking[lacking.any(axis=1)], axis=0)
        for rows in [np.flatnonzero((lacking == pattern).all(axis=1))]
        for part in np.split(rows, range(rater.chunk, len(rows), rater.chunk))
    ]
    work = [([features[i] for i in columns.tolist()], [responses[i] for i in first[rows]]) for rows, columns in chunks]
    stage, sizes = "", np.array([len(rows) for rows, _ in chunks])
    if features and served.is_served(features[0].model):
        stage = f"Sending the server about {sum(served.tokens_to_rate(*pair) for pair in work):,} tokens"
    done = np.zeros(len(chunks))

    def rate(number: int, report: Report) -> None:
        def progress(step: Progress) -> None:
            done[number] = sizes[number] * step.done / step.total if step.total else done[number]
            whole = Progress(stage or step.stage, float(done.sum()), int(sizes.sum()))
            report(whole if step.total else step)

        (rows, columns), (these, those) = chunks[number], work[number]
        progress(Progress("Scoring responses", 0, 1))
        rated = rater.rate(these, those, progress)
        scores.save(study, [feature.key for feature in these], ids[first[rows]], rated, rater.device())
        held.values[np.ix_(rows, columns)] = rated.values
        held.cut[rows] |= rated.cut
        done[number] = sizes[number]

    _spread([partial(rate, number) for number in range(len(chunks))], rater.width, report)
    return Rated(held.values[place], held.cut[place])


def _spread(tasks: Sequence[Callable[[Report], None]], width: int, report: Report) -> None:
    """Run so many at a time. When one fails or the caller gives up, the others stop at their next report."""
    stopped, reporting = threading.Event(), threading.Lock()

    def checked(progress: Progress) -> None:
        if stopped.is_set():
            raise Cancelled("Cancelled.")
        with reporting:
            report(progress)

    with ThreadPoolExecutor(width) as pool:
        try:
            list((pool.map if width > 1 else map)(lambda task: task(checked), tasks))
        finally:
            stopped.set()


def part_of(report: Report, done: int, size: int, total: int) -> Report:
    """Present progress on one chunk as progress on the whole."""
    return lambda step: report(
        replace(step, done=done + size * step.done / step.total, total=total) if step.total else step
    )
