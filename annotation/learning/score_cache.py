"""Rate only what the study has no score for, and save as it goes so that stopping loses little."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from fast_core.data import Progress, Rated, Report, Response, response_id
from fast_core.errors import Cancelled, StudioError
from fast_core.features import Feature
from fast_core.models import served
from fast_core.scoring import rating
from storage.features import load_scores, save_scores
from storage.study import Study


@dataclass(frozen=True)
class Rater:
    rate: Callable[[list[Feature], list[Response], Report], Rated]
    device: Callable[[], str]  # Asked only once something is rated, as it may start the worker.
    chunk: int  # Responses between two saves.
    width: int  # Chunks that can be rated at once.
    asks_again: bool = False  # For the ratings that are missing or provisional.
    is_metered: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class _Chunk:
    """A block of the score matrix that is missing."""

    rows: np.ndarray
    columns: np.ndarray
    responses: list[Response]
    features: list[Feature]


def _missing_chunks(
    missing: np.ndarray, features: Sequence[Feature], responses: Sequence[Response], size: int
) -> Iterator[_Chunk]:
    """Group responses by which features they lack: new ones lack all, and old ones the new."""
    for pattern in np.unique(missing[missing.any(axis=1)], axis=0):
        columns = np.flatnonzero(pattern)
        alike = np.flatnonzero((missing == pattern).all(axis=1))
        for start in range(0, len(alike), size):
            rows = alike[start : start + size]
            yield _Chunk(
                rows=rows,
                columns=columns,
                responses=[responses[row] for row in rows.tolist()],
                features=[features[column] for column in columns.tolist()],
            )


def cached_scores(
    study: Study,
    features: Sequence[Feature],
    responses: Sequence[Response],
    rater: Rater,
    report: Report,
) -> Rated:
    all_ids = np.array([response_id(response) for response in responses], dtype=np.int64)
    ids, first_seen, row_of = np.unique(all_ids, return_index=True, return_inverse=True)
    distinct = [responses[i] for i in first_seen.tolist()]
    matrix, unasked, unsettled = load_scores(study, [feature.key for feature in features], ids)
    chunks = list(_missing_chunks(unasked, features, distinct, rater.chunk))
    first_asked = len(chunks)
    if rater.asks_again:
        chunks += _missing_chunks(unsettled, features, distinct, rater.chunk)

    @cache
    def server_stage() -> str:
        if not rater.is_metered():
            return ""
        tokens = sum(rating.tokens_to_rate(chunk.features, chunk.responses) for chunk in chunks)
        return f"Sending the server about {tokens:,} tokens"

    total = sum(len(chunk.rows) for chunk in chunks)
    done = np.zeros(len(chunks))  # Responses rated so far in each.

    def rate(number: int, report: Report) -> None:
        chunk = chunks[number]

        def report_on_whole(step: Progress) -> None:
            if step.total:
                done[number] = len(chunk.rows) * step.done / step.total
                step = Progress(server_stage() or step.stage, float(done.sum()), total)
            report(step)

        report_on_whole(Progress("Scoring responses", 0, 1))
        rated = rater.rate(chunk.features, chunk.responses, report_on_whole)
        keys = [feature.key for feature in chunk.features]
        save_scores(study, keys, ids[chunk.rows], rated, rater.device(), number >= first_asked)
        matrix.values[np.ix_(chunk.rows, chunk.columns)] = rated.values
        matrix.cut[chunk.rows] |= rated.cut
        done[number] = len(chunk.rows)

    _run_side_by_side([partial(rate, i) for i in range(first_asked)], rater.width, report)
    for number in range(first_asked, len(chunks)):
        try:
            rate(number, report)
        except Cancelled:
            raise
        except StudioError as error:  # The study works without these, so they can wait.
            if served.CANNOT_JUDGE not in str(error):
                break
    return Rated(matrix.values[row_of], matrix.cut[row_of])


def _run_side_by_side(
    pieces: Sequence[Callable[[Report], None]], width: int, report: Report
) -> None:
    """Run `width` at a time. When one fails or the caller gives up, the others stop too."""
    if width == 1:
        for piece in pieces:
            piece(report)
        return

    stopped = threading.Event()
    reporting = threading.Lock()

    def report_unless_stopped(progress: Progress) -> None:
        if stopped.is_set():
            raise Cancelled("Cancelled.")
        with reporting:
            report(progress)

    with ThreadPoolExecutor(width) as threads:
        try:
            list(threads.map(lambda piece: piece(report_unless_stopped), pieces))
        finally:
            stopped.set()
