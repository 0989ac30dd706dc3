"""The web process's two `Backend`s, which pass their work to the model worker."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress

import numpy as np

from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from fast_core.data import Progress, Rated, Report, Response, content_id, part_of, response_id
from fast_core.errors import Cancelled, StudioError
from fast_core.features import Feature, Scorer
from fast_core.models.engine import CANNOT_JUDGE
from fast_core.scoring import scorers
from storage.features import load_embeddings, load_scores, save_embeddings, save_scores
from storage.study import Study

# Texts between two saves.
EMBED_CHUNK = 1_024
JUDGE_CHUNK = 16
TEXTS_A_TASK = 4  # Of people's own conversations.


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
        tokens = sum(scorers.tokens_to_rate(chunk.features, chunk.responses) for chunk in chunks)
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
            if CANNOT_JUDGE not in str(error):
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


@dataclass(frozen=True)
class WorkerBackend:
    """It stores nothing, so it is the one for people's own conversations."""

    client: ModelClient

    def score(self, features: Sequence[Feature], responses: Sequence[Response]) -> Rated:
        return scorers.score(features, responses, self, self.client.report)

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        """A few at a time, as somebody's question may be waiting for the worker."""
        starts = range(0, len(texts) or 1, TEXTS_A_TASK)
        parts = [
            self.client.run(tasks.Embed(model, texts[at : at + TEXTS_A_TASK]), report)
            for at in starts
        ]
        return Rated(
            np.concatenate([one.values for one in parts]),
            np.concatenate([one.cut for one in parts]),
        )

    def judge(
        self, features: Sequence[Feature], responses: Sequence[Response], report: Report
    ) -> Rated:
        return self.client.run(tasks.Judge(features, responses), report)

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        return self.client.run(tasks.Choose(model, requests, count), report)

    def complete(self, model: str, request: str, max_tokens: int, report: Report) -> str:
        return self.client.run(tasks.Complete(model, request, max_tokens), report)


@dataclass(frozen=True)
class CachingBackend:
    """It asks the worker only for what the study has not stored."""

    study: Study
    client: ModelClient

    def score(self, features: Sequence[Feature], responses: Sequence[Response]) -> Rated:
        """Take scores from the study, rating only those that it lacks."""
        values = np.zeros((len(responses), len(features)), np.float32)
        cut = np.zeros(len(responses), bool)
        for scorer in dict.fromkeys(feature.scorer for feature in features):
            columns = [i for i, feature in enumerate(features) if feature.scorer == scorer]
            rated = self._score_by(scorer, [features[i] for i in columns], responses)
            values[:, columns] = rated.values
            cut |= rated.cut
        return Rated(values, cut)

    def score_study(
        self, features: Sequence[Feature], responses: Sequence[Response], in_use: np.ndarray
    ) -> Rated:
        """The same, but a response that is not in use is left unrated where that takes time."""
        slow = np.array([feature.judged for feature in features], dtype=bool)
        quick = self.score(list(compress(features, ~slow)), responses)
        judged = self.score(list(compress(features, slow)), list(compress(responses, in_use)))
        values = np.full((len(responses), len(features)), np.nan, np.float32)
        values[:, ~slow] = quick.values
        values[np.ix_(in_use, slow)] = judged.values
        quick.cut[in_use] |= judged.cut
        return Rated(values, quick.cut)

    def z(self, features: Sequence[Feature], responses: Sequence[Response]) -> np.ndarray:
        """Score the responses, and standardise each feature over them."""
        values = self.score(features, responses).values
        return scorers.scale(features, values)(values)

    def _score_by(
        self, scorer: Scorer, features: Sequence[Feature], responses: Sequence[Response]
    ) -> Rated:
        client = self.client
        if features[0].judged:  # `judge` does its own caching.
            return scorers.score(features, responses, self, client.report)
        rater = Rater(
            rate=lambda features, responses, report: scorers.score(
                features, responses, self, report
            ),
            device=lambda: "cpu" if scorer == "measured" else client.machine.device,
            chunk=EMBED_CHUNK,
            width=client.host.worker.width,
        )
        return cached_scores(self.study, features, responses, rater, client.report)

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        id_of = {text: content_id(model, text) for text in dict.fromkeys(texts)}
        known = load_embeddings(self.study, list(id_of.values()))
        missing = [text for text, text_id in id_of.items() if text_id not in known]
        for start in range(0, len(missing), EMBED_CHUNK):
            chunk = missing[start : start + EMBED_CHUNK]
            ids = [id_of[text] for text in chunk]
            chunk_report = part_of(report, start, len(chunk), len(missing))
            embedded = self.client.run(tasks.Embed(model, chunk), chunk_report)
            save_embeddings(self.study, ids, embedded)
            for text_id, vector, cut in zip(ids, embedded.values, embedded.cut, strict=True):
                known[text_id] = vector, cut
        vectors = np.array([known[id_of[text]][0] for text in texts])
        were_cut = np.array([known[id_of[text]][1] for text in texts], dtype=bool)
        return Rated(vectors, were_cut)

    def judge(
        self, features: Sequence[Feature], responses: Sequence[Response], report: Report
    ) -> Rated:
        """These are the dearest scores, so discovery's are cached here too."""
        client = self.client
        is_local = features[0].by_classifier
        engine = cache(lambda: client.engine_of(features[0].model))  # Only if any is missing.
        rater = Rater(
            rate=lambda features, responses, report: client.run(
                tasks.Judge(features, responses), report
            ),
            device=lambda: client.machine.device if is_local else engine().device,
            is_metered=lambda: not is_local and engine().metered,
            chunk=JUDGE_CHUNK,
            width=client.host.worker.width,
            asks_again=client.options.server is not None,
        )
        return cached_scores(self.study, features, responses, rater, report)

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        return self.client.run(tasks.Choose(model, requests, count), report)

    def complete(self, model: str, request: str, max_tokens: int, report: Report) -> str:
        return self.client.run(tasks.Complete(model, request, max_tokens), report)
