"""The web process's `Backend`: it asks the model worker, and keeps what it gets in the study."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np

from annotation.learning.score_cache import Rater, cached_scores
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from fast_core.data import Rated, Report, Response, content_id, part_of
from fast_core.features import Feature, Scorer
from fast_core.scoring import scorers
from storage.features import load_embeddings, save_embeddings
from storage.study import Study

# Texts between two saves.
EMBED_CHUNK = 1_024
JUDGE_CHUNK = 16


@dataclass(frozen=True)
class CachingBackend:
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
