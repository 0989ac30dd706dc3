"""The models of one process, each loaded when it is first needed."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from huggingface_hub import try_to_load_from_cache

from fast_core.data import Decoding, Progress, Rated, Report, Sample, content_id, silent
from fast_core.errors import StudioError
from fast_core.models import device, downloading, engine, sampling
from fast_core.models.device import most_threads
from fast_core.models.downloading import Quantised
from fast_core.models.engine import Engine, EngineFacts, Server
from fast_core.models.language_model import LanguageModel
from fast_core.models.llama_cpp_process import SLOTS
from fast_core.models.recent import Recent
from fast_core.models.torch_engine import MOST_ROWS, TorchEngine

if TYPE_CHECKING:  # Each takes seconds to import, so it waits until it is needed.
    from fast_core.models.encoders import Classifier, Embedder
    from fast_core.models.llama_cpp import LlamaCpp
    from fast_core.models.server_engine import ModelServer

Model = TypeVar("Model")
CACHED_TEXTS = 10_000
WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


def _on_disk(name: str) -> bool:
    if Path(name).is_dir():
        return any(Path(name, file).exists() for file in WEIGHTS)
    with suppress(ValueError):  # Neither a folder nor a hub name.
        return any(isinstance(try_to_load_from_cache(name, file), str) for file in WEIGHTS)
    return False


def _explain_if_too_large(name: str, error: BaseException) -> None:
    if device.ran_out(error):
        raise StudioError(
            f"{name} does not fit in this device's memory. Choose a smaller --model; if it is "
            "the study's judge, run `fast-studio discover --scorer embedding`."
        ) from None


class Models:
    """Engines, trainable models and embedders by name, with a cache of their outputs."""

    def __init__(self) -> None:
        self.machine = device.detect()
        self._language_models: dict[str, LanguageModel] = {}
        self._embedders: dict[str, Embedder] = {}
        self._classifiers: dict[str, Classifier] = {}
        self._servers: dict[Server, ModelServer] = {}
        self._server: ModelServer | None = None
        self._llama_cpps: dict[Quantised, LlamaCpp] = {}
        # Embeddings and base samples. Runs on the same prompts have many of them in common.
        self._outputs = Recent(CACHED_TEXTS)

    def using(self, server: Server | None) -> "Models":
        """Return a view of the same models and cache, for a caller who has named this server."""
        if server is None:
            return self
        from fast_core.models.server_engine import ModelServer

        if server not in self._servers:
            self._servers[server] = ModelServer(server)
        view = copy.copy(self)
        view._server = self._servers[server]
        return view

    def engine(self, name: str, report: Report) -> Engine:
        """What runs the named model, loaded and ready. Only this and `facts` tell engines apart."""
        if engine.is_served(name):
            return self._server_of(name, report)
        if model := downloading.BY_NAME.get(name):
            return self._llama_cpp(model, report)
        return TorchEngine(self.language_model(name, report))

    def facts(self, name: str, report: Report) -> EngineFacts:
        """Describe the named model's engine. With no name, that is the caller's server."""
        if not name or engine.is_served(name):
            return self._server_of(name, report).facts(report)
        if model := downloading.BY_NAME.get(name):
            return self._quantised_facts(model)
        loaded = self._language_models.get(name)
        return EngineFacts(
            name=name,
            device=str(replace(self.machine, dtype=loaded.dtype) if loaded else self.machine),
            adapts=name,
            most_rows=MOST_ROWS[self.machine.device],
            on_disk=_on_disk(name),
        )

    def _server_of(self, name: str, report: Report) -> "ModelServer":
        if not self._server or name not in ("", self._server.facts(report).name):
            raise StudioError(
                f"This needs {name}. Give its address with --server and --server-model "
                f"{engine.server_name(name)}, or run `fast-studio discover` to have another "
                "scorer take over."
            )
        return self._server

    def _quantised_facts(self, model: Quantised) -> EngineFacts:
        file = model.on_disk()
        made_here = "Its file was quantised on this machine, as the hub offered no ready one."
        return EngineFacts(
            name=model.name,
            device=f"{'mps' if self._has_metal else 'cpu'}, llama.cpp",
            most_rows=SLOTS,
            on_disk=file is not None,
            remarks=(made_here,) if file == model.made_here else (),
        )

    @property
    def _has_metal(self) -> bool:
        """The only GPU that llama.cpp's ordinary wheels use."""
        return self.machine.device == "mps"

    def _llama_cpp(self, model: Quantised, report: Report) -> "LlamaCpp":
        from fast_core.models.llama_cpp import LlamaCpp

        def is_running() -> bool:
            return model in self._llama_cpps and self._llama_cpps[model].is_running

        if not is_running():
            file = downloading.fetch(model, report)
            report(Progress(f"Loading {model.name}"))
            if not is_running():  # More urgent work may have started it during a report.
                facts = self._quantised_facts(model)
                self._llama_cpps[model] = LlamaCpp(facts, file, most_threads(), self._has_metal)
        return self._llama_cpps[model]

    def language_model(self, name: str, report: Report = silent) -> LanguageModel:
        return self._load(LanguageModel, name, self._language_models, report)

    def classifier(self, name: str, report: Report) -> "Classifier":
        from fast_core.models.encoders import Classifier

        return self._load(Classifier, name, self._classifiers, report)

    def embed(self, name: str, texts: Sequence[str], report: Report) -> Rated:
        """Embed texts with the named embedder, through the cache."""
        from fast_core.models.encoders import Embedder

        embedder = self._load(Embedder, name, self._embedders, report)

        def embed_missing(rows: list[int]) -> Iterable:
            embedded = embedder.embed([texts[row] for row in rows], report)
            # Copies, so that one cached row does not keep its whole batch alive.
            return zip(map(np.copy, embedded.values), embedded.cut, strict=True)

        keys = [content_id(name, text) for text in texts]
        entries = self._outputs.values(keys, embed_missing)
        return Rated(
            values=np.array([vector for vector, _ in entries]),
            cut=np.array([cut for _, cut in entries], dtype=bool),
        )

    def base_samples(
        self,
        model: LanguageModel,
        prompts: Sequence[list[int]],
        decoding: Decoding,
        seeds: list[int],
        report: Report,
    ) -> list[Sample]:
        """Sample with no adapter, through the cache.

        The seeds must come from `sampling.row_seeds`, so that each identifies its prompt.
        """

        def sample_missing(rows: list[int]) -> list[Sample]:
            missing_prompts = [prompts[row] for row in rows]
            missing_seeds = [seeds[row] for row in rows]
            return sampling.sample(model, missing_prompts, decoding, missing_seeds, report=report)

        keys = [(model.name, decoding, seed) for seed in seeds]
        return self._outputs.values(keys, sample_missing)

    def clear_cache(self) -> None:
        self._outputs.clear()

    def reset_memory_budgets(self) -> None:
        """Give every model its full budget again: whatever crowded the last task may be gone."""
        for model in self._language_models.values():
            model.memory_budget.share = 1.0

    def _load(
        self, kind: Callable[..., Model], name: str, loaded: dict[str, Model], report: Report
    ) -> Model:
        if name not in loaded:
            report(Progress(f"Loading {name}"))
        if name in loaded:  # Possibly just now, by more urgent work that ran during the report.
            return loaded[name]
        try:
            # The disk comes first, so that a model already fetched never waits on the network.
            loaded[name] = kind(name, self.machine, local_files_only=True)
        except Exception as error:
            _explain_if_too_large(name, error)
            # A missing or half-fetched model fails in many ways, and fetching fixes all.
            loaded.setdefault(name, self._download(kind, name, report))
        return loaded[name]

    def _download(self, kind: Callable[..., Model], name: str, report: Report) -> Model:
        blobs, size = downloading.blobs_of(name), downloading.download_size(name)
        load = partial(kind, name, self.machine)
        try:
            return downloading.filling(blobs, size, f"Downloading {name}", load, report)
        except StudioError:
            raise
        except Exception as error:
            _explain_if_too_large(name, error)
            raise StudioError(
                f"Could not load or download the model {name}: {downloading.cause_of(error)} "
                "Check the name and the network, or name a local folder with --model or --embedder."
            ) from error
