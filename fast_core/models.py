"""The models of one process, loaded when first needed. This is the `Backend` that really runs them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from huggingface_hub.constants import HF_HUB_CACHE

from fast_core import device, judge, sampling
from fast_core.data import Decoding, Progress, Report, Response, ask, silent
from fast_core.embedder import Embedder
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.language_model import LanguageModel
from fast_core.scoring import Rated

Loaded = TypeVar("Loaded")


class Models:
    def __init__(self) -> None:
        self.machine = device.detect()
        self._language_models: dict[str, LanguageModel] = {}
        self._embedders: dict[str, Embedder] = {}
        self._downloads = ThreadPoolExecutor(1)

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
        return self._load(Embedder, model, self._embedders, report).embed(texts, report)

    def judge(self, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
        if not responses:
            return Rated(np.zeros((0, len(features))), np.zeros(0, dtype=bool))
        return judge.rate(self.language_model(features[0].model, report), features, responses, report)

    def context(self, model: str, report: Report) -> int:
        return self.language_model(model, report).context

    def complete(self, model: str, request: str, opening: str, max_tokens: int, report: Report) -> str:
        """The greedy reply to one request, made to start with `opening`."""
        loaded = self.language_model(model, report)
        max_tokens = min(max_tokens, loaded.context // 2)
        prompt = loaded.encode_prompt(ask(loaded.shorten(request, loaded.context - max_tokens - 64)), opening)
        greedy = Decoding(max_tokens, temperature=0, repetition_penalty=1)
        return opening + sampling.sample(loaded, [prompt], greedy, seed=0, report=report)[0].text
