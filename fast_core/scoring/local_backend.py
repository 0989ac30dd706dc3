"""The `Backend` that really runs models, in this process or on a server. It imports torch."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from fast_core.data import Decoding, Rated, Report, Response, ask, response_id
from fast_core.features import Feature
from fast_core.models.engine import Server, as_much_as_fits
from fast_core.models.loaded import Models
from fast_core.models.recent import Recent
from fast_core.scoring.scorers import MODEL_SCORERS

CACHED_RATINGS = 200_000


class LocalBackend:
    def __init__(self) -> None:
        self.models = Models()
        # People tuned on the same prompts share most of their first round's samples.
        self._ratings = Recent(CACHED_RATINGS)

    def using(self, server: Server | None) -> "LocalBackend":
        """Return a view of the same models and caches, for a caller who has named this server."""
        view = copy.copy(self)
        view.models = self.models.using(server)
        return view

    def clear_caches(self) -> None:
        """Clear the caches of embeddings, samples and ratings."""
        self.models.clear_cache()
        self._ratings.clear()

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        return self.models.embed(model, texts, report)

    def judge(
        self, features: Sequence[Feature], responses: Sequence[Response], report: Report
    ) -> Rated:
        """Rate each response on each feature, asking the judge only what is not in the cache."""
        ids = [response_id(response) for response in responses]
        cells = list(np.ndindex(len(responses), len(features)))
        keys = [(ids[row], features[column].key) for row, column in cells]

        def rate_missing(indices: list[int]) -> list[tuple[float, bool]]:
            return self._rate_cells([cells[i] for i in indices], features, responses, report)

        entries = self._ratings.values(keys, rate_missing)
        shape = (len(responses), len(features))
        values = np.array([rating for rating, _ in entries], dtype=np.float32).reshape(shape)
        self._ratings.forget(compress(keys, np.isnan(values).ravel()))  # To be asked again.
        cut = np.array([was_cut for _, was_cut in entries], dtype=bool).reshape(shape)
        return Rated(values, cut.sum(axis=1) > 0)

    def _rate_cells(
        self,
        cells: Sequence[tuple[int, int]],
        features: Sequence[Feature],
        responses: Sequence[Response],
        report: Report,
    ) -> list[tuple[float, bool]]:
        """Return each (response, feature) cell's rating, and whether its response was cut.

        Responses that lack the same features are judged together.
        """
        columns_of_row = defaultdict(list)
        for row, column in cells:
            columns_of_row[row].append(column)
        rows_of_columns = defaultdict(list)
        for row, lacking in columns_of_row.items():
            rows_of_columns[tuple(lacking)].append(row)

        entries = {}
        rate = MODEL_SCORERS[features[0].scorer].rate
        for columns, rows in rows_of_columns.items():
            rated = rate(
                self.models, [features[i] for i in columns], [responses[i] for i in rows], report
            )
            for (i, j), rating in np.ndenumerate(rated.values):
                entries[rows[i], columns[j]] = (float(rating), bool(rated.cut[i]))
        return [entries[cell] for cell in cells]

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        return self.models.engine(model, report).choose(requests, count, report)

    def context(self, model: str, report: Report) -> int:
        return self.models.engine(model, report).context

    def complete(self, model: str, request: str, max_tokens: int, report: Report) -> str:
        engine = self.models.engine(model, report)
        greedy = Decoding(min(max_tokens, engine.context // 2), temperature=0, repetition_penalty=1)
        prompt = as_much_as_fits(engine, ask(request), max_tokens)
        [reply] = engine.sample([prompt], greedy, seed=0, report=report)
        return reply.text
