"""Report on the device, the models, the disk and the study. Nothing is downloaded."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil
from huggingface_hub import try_to_load_from_cache

from annotation.learning import steps
from annotation.operations.report import software
from annotation.workspace import Work
from fast_core.errors import StudioError
from fast_core.models import served
from storage import backups, features, health
from storage.study import migrations

LEAST_DISK, LEAST_MEMORY = 1e9, 4e9


@dataclass(frozen=True)
class Finding:
    topic: str
    state: Literal["ok", "note", "problem"]
    text: str


def _on_disk(name: str) -> bool:
    weights = ("model.safetensors", "model.safetensors.index.json")
    if Path(name).is_dir():
        return any(Path(name, file).exists() for file in weights)
    try:
        return any(isinstance(try_to_load_from_cache(name, file), str) for file in weights)
    except ValueError:  # Neither a folder nor a hub name.
        return False


def _models(work: Work) -> Iterator[Finding]:
    try:
        yield Finding("device", "ok", str(work.machine))
    except StudioError as error:
        yield Finding("device", "problem", str(error))
        return
    feature_set = features.load(work.space.study)
    current, reached = feature_set.features if feature_set else (), ""
    if work.options.server:
        try:
            reached = work.model
            yield Finding("server", "ok", f"{reached} answers")
        except StudioError as error:
            yield Finding("server", "problem", str(error))
    for name in dict.fromkeys([work.local_model, steps.embedder_of(work, current), *(f.model for f in current)]):
        if served.is_served(name):
            if name != reached:
                yield Finding("model", "problem", f"{name} rates this study's features; give its --server")
        elif name and work.options.ray:
            yield Finding("model", "note", f"{name} is loaded on the cluster's nodes, which were not checked")
        elif name:
            missing = Finding("model", "note", f"{name} is not on this disk, so its first use needs the network")
            yield Finding("model", "ok", f"{name} is on this disk") if _on_disk(name) else missing


def about_machine(work: Work, folder: Path) -> list[Finding]:
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    free, memory = shutil.disk_usage(nearest).free, psutil.virtual_memory()
    return [
        Finding("software", "ok", software()),
        *_models(work),
        Finding(
            "memory",
            "ok" if memory.total >= LEAST_MEMORY else "note",
            f"{memory.available / 1e9:.1f} GB free of {memory.total / 1e9:.1f}; tuning on a CPU takes about 3",
        ),
        Finding("disk", "ok" if free >= LEAST_DISK else "problem", f"{free / 1e9:.1f} GB free for the study"),
    ]


def examine(work: Work) -> list[Finding]:
    study = work.space.study
    faults = health.faults(study) + ["the last write failed"] * (not study.can_write())
    return [
        *about_machine(work, study.folder),
        Finding("study", "ok", f"format {len(migrations())}; {backups.contents(study)}"),
        *(Finding("study", "problem", fault) for fault in faults),
        *(
            Finding("study", "note", f"the last {job.kind} job failed: {job.message}")
            for job in work.space.jobs.failed()
        ),
    ]
