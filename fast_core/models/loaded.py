"""The models of one process, loaded when first needed. This is the `Backend` that really runs them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from cachetools import LRUCache
from huggingface_hub.constants import HF_HUB_CACHE

from fast_core.data import Decoding, Progress, Report, Response, Sample, ask, content_id, response_id, silent
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.models import device, sampling, served
from fast_core.models.language_model import LanguageModel
from fast_core.models.served import Server
from fast_core.scoring import judge
from fast_core.scoring.scorers import Rated

if TYPE_CHECKING:  # Each takes seconds to import, so it waits until it is needed.
    from fast_core.models.embedder import Embedder
    from fast_core.models.model_server import ModelServer

Loaded = TypeVar("Loaded")
REMEMBERED_TEXTS, REMEMBERED_RATINGS = 10_000, 200_000


def _recall(memory: LRUCache, keys: Sequence[Hashable], compute: Callable[[list[int]], Iterable]) -> list:
    """A value for each key. `compute` is given the places of the distinct keys that the memory lacks."""
    found = {key: memory[key] for key in keys if key in memory}
    if missing := {key: place for place, key in enumerate(keys) if key not in found}:
        new = dict(zip(missing, compute(list(missing.values())), strict=True))
        memory.update(new)
        found |= new
    return [found[key] for key in keys]


class Models:
    def __init__(self) -> None:
        self.machine = device.detect()
        self._language_models: dict[str, LanguageModel] = {}
        self._embedders: dict[str, Embedder] = {}
        self._servers: dict[Server, ModelServer] = {}
        self._server: ModelServer | None = None
        self._downloads = ThreadPoolExecutor(1)
        # People tuned on the same prompts have much of their first round in common, samples and scores alike.
        self._texts: LRUCache = LRUCache(REMEMBERED_TEXTS)
        self._ratings: LRUCache = LRUCache(REMEMBERED_RATINGS)

    def using(self, server: Server | None) -> "Models":
        """The same loaded models, for a caller who has named this server."""
        if server is None:
            return self
        from fast_core.models.model_server import ModelServer

        if server not in self._servers:
            self._servers[server] = ModelServer(server)
        view = copy.copy(self)
        view._server = self._servers[server]
        return view

    def served_name(self, report: Report) -> str:
        return self._server.name(report) if self._server else ""

    def server_of(self, name: str, report: Report) -> "ModelServer | None":
        """None for a local model."""
        if served.is_served(name) and name != self.served_name(report):
            raise StudioError(
                f"This needs {name}. Give its address with --server and --server-model "
                f"{served.server_name(name)}, or run `fast-studio discover` to have another scorer take over."
            )
        return self._server if served.is_served(name) else None

    def regain_room(self) -> None:
        """Between tasks: whatever crowded the last one may be gone."""
        for model in self._language_models.values():
            model.room.share = 1.0

    def forget(self) -> None:
        """So that what is timed next does all its own work."""
        self._texts.clear()
        self._ratings.clear()

    def _load(self, kind: Callable[..., Loaded], name: str, held: dict[str, Loaded], report: Report) -> Loaded:
        if name not in held:
            report(Progress(f"Loading {name}"))
        if name in held:  # Possibly just now, by more urgent work that ran during the report.
            return held[name]
        try:
            # The disk comes first, so that a model already fetched never waits on the network.
            held[name] = kind(name, self.machine, local_files_only=True)
        except torch.OutOfMemoryError:
            raise StudioError(
                f"{name} does not fit in this device's memory. Choose a smaller --model; if it is the study's "
                "judge, run `fast-studio discover --scorer embedding`."
            ) from None
        except Exception:  # A missing or half-fetched model fails in many ways; fetching mends them all.
            held.setdefault(name, self._download(kind, name, report))
        return held[name]

    def _download(self, kind: Callable[..., Loaded], name: str, report: Report) -> Loaded:
        blobs = Path(HF_HUB_CACHE, "models--" + name.replace("/", "--"), "blobs")
        loading = self._downloads.submit(kind, name, self.machine)
        while not wait([loading], timeout=0.5).done:
            with suppress(OSError):  # A finished file is renamed while it is being counted.
                size = sum(blob.stat().st_size for blob in blobs.glob("*"))
                report(Progress(f"Downloading {name}", detail=f"{size / 1e6:.0f} MB so far"))
        error = loading.exception()
        if error is None or isinstance(error, StudioError):
            return loading.result()
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise StudioError(
            f"Could not load or download the model {name}: {cause} "
            "Check the name and the network, or name a local folder with --model or --embedder."
        ) from error

    def language_model(self, name: str, report: Report = silent) -> LanguageModel:
        return self._load(LanguageModel, name, self._language_models, report)

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        from fast_core.models.embedder import Embedder

        embedder = self._load(Embedder, model, self._embedders, report)

        def embedded(rows: list[int]) -> Iterable:
            rated = embedder.embed([texts[row] for row in rows], report)
            return zip(map(np.copy, rated.values), rated.cut, strict=True)

        found = _recall(self._texts, [content_id(model, text) for text in texts], embedded)
        return Rated(np.array([vector for vector, _ in found]), np.array([cut for _, cut in found], dtype=bool))

    def judge(self, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
        def rated(cells: list[int]) -> Iterable:
            """Responses that lack the same features are judged together."""
            lacking, alike, found = defaultdict(list), defaultdict(list), {}
            for cell in cells:
                lacking[cell // len(features)].append(cell % len(features))
            for row, columns in lacking.items():
                alike[tuple(columns)].append(row)
            for wanted, rows in alike.items():
                new = self._rate([features[i] for i in wanted], [responses[i] for i in rows], report)
                for (i, j), value in np.ndenumerate(new.values):
                    found[rows[i] * len(features) + wanted[j]] = float(value), bool(new.cut[i])
            return (found[cell] for cell in cells)

        keys = [(own, feature.key) for own in map(response_id, responses) for feature in features]
        cells = np.array(_recall(self._ratings, keys, rated), np.float32).reshape(len(responses), len(features), 2)
        return Rated(cells[..., 0], cells[..., 1].sum(axis=1) > 0)

    def _rate(self, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
        if server := self.server_of(features[0].model, report):
            return server.rate(features, responses, report)
        return judge.rate(self.language_model(features[0].model, report), features, responses, report)

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        if server := self.server_of(model, report):
            return server.choose(requests, count, report)
        return judge.choose(self.language_model(model, report), requests, count, report)

    def base_samples(
        self, model: LanguageModel, prompts: Sequence[list[int]], decoding: Decoding, seeds: list[int], report: Report
    ) -> list[Sample]:
        """Samples with no adapter, drawn unless they were before. Each of `row_seeds` stands for its prompt."""

        def drawn(rows: list[int]) -> list[Sample]:
            return sampling.sample(model, [prompts[i] for i in rows], decoding, [seeds[i] for i in rows], None, report)

        return _recall(self._texts, [(model.name, decoding, seed) for seed in seeds], drawn)

    def context(self, model: str, report: Report) -> int:
        return (self.server_of(model, report) or self.language_model(model, report)).context

    def complete(self, model: str, request: str, opening: str, max_tokens: int, report: Report) -> str:
        """The greedy reply to one request, made to start with `opening` where the model is local."""
        max_tokens = min(max_tokens, self.context(model, report) // 2)
        greedy = Decoding(max_tokens, temperature=0, repetition_penalty=1)
        if server := self.server_of(model, report):
            return server.sample([ask(request)], greedy, 0, report)[0].text
        loaded = self.language_model(model, report)
        prompt = loaded.encode_prompt(ask(loaded.shorten(request, loaded.context - max_tokens - 64)), opening)
        return opening + sampling.sample(loaded, [prompt], greedy, seed=0, report=report)[0].text
