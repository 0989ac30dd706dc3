"""Report on the device, the models, the disk and the study. Only timing loads a model."""

import platform
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

import psutil

from annotation.learning import methods
from annotation.runtime import tasks
from annotation.runtime.jobs import Jobs
from annotation.runtime.options import Options
from annotation.runtime.worker import ModelClient, ModelHost
from fast_core.data import Report
from fast_core.errors import StudioError
from fast_core.features import Feature
from storage import backups, features
from storage.study import Study, faults, migrations

PACKAGES = (
    "fast-studio",
    "torch",
    "transformers",
    "peft",
    "sentence-transformers",
    "duckdb",
    "numpy",
)
# In bytes.
LEAST_DISK = 1e9
LEAST_MEMORY = 5e9
TIMING_SECONDS = 10.0  # For each of four kinds of work.


@dataclass(frozen=True)
class Finding:
    topic: str
    state: Literal["ok", "note", "problem"]
    text: str


def _about_models(client: ModelClient, current: Sequence[Feature]) -> Iterator[Finding]:
    try:
        yield Finding("device", "note" if client.machine.unused_gpu else "ok", str(client.machine))
    except StudioError as error:
        yield Finding("device", "problem", str(error))
        return

    names = [client.options.model or client.machine.default_model, client.tuned_model]
    names += [methods.embedder_of(current, client.options, methods.EMBEDDER)]
    names += [feature.model for feature in current if feature.model]
    if client.options.server:
        try:
            names[0] = client.model
        except StudioError as error:
            yield Finding("server", "problem", str(error))
    for name in dict.fromkeys(names):
        yield from _about_model(client, name)


def _about_model(client: ModelClient, name: str) -> list[Finding]:
    try:
        engine = client.engine_of(name)
    except StudioError as error:
        return [Finding("model", "problem", str(error))]
    if engine.metered:
        found = Finding("server", "ok", f"{name} answers")
    elif client.options.ray:
        found = Finding("model", "note", f"{name} is for the cluster, which was not checked")
    elif engine.on_disk:
        found = Finding("model", "ok", f"{name} is on this disk")
    else:
        text = f"{name} is not on this disk, so its first use needs the network"
        found = Finding("model", "note", text)
    return [found, *(Finding(found.topic, "note", remark) for remark in engine.remarks)]


def _about_memory() -> Finding:
    memory = psutil.virtual_memory()
    text = (
        f"{memory.available / 1e9:.1f} GB free of {memory.total / 1e9:.1f}; "
        "the app takes up to 5 with a CPU's default models"
    )
    return Finding("memory", "ok" if memory.total >= LEAST_MEMORY else "note", text)


def _about_disk(folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    text = f"{free / 1e9:.1f} GB free for the study"
    return Finding("disk", "ok" if free >= LEAST_DISK else "problem", text)


def about_speed(client: ModelClient) -> list[Finding]:
    """Time this machine's own models. A server might charge for it."""
    client = client.without_server
    try:
        speeds = client.run(tasks.MeasureSpeed(client.model, client.tuned_model, TIMING_SECONDS))
    except StudioError as error:
        return [Finding("speed", "problem", str(error))]
    lines = [
        f"of {client.model_and_device}, each second:",
        f"{speeds.answer_tokens:,.1f} tokens of one answer",
        f"{speeds.sampled_tokens:,.0f} tokens of a batch of answers",
        f"{speeds.ratings:,.1f} ratings by the judge",
        f"{speeds.trained_tokens:,.0f} tokens of training {client.tuned_model} on {client.machine}",
    ]
    return [Finding("speed", "ok", line) for line in lines]


def about_machine(
    client: ModelClient, folder: Path, current: Sequence[Feature] = ()
) -> list[Finding]:
    """Check what can be checked without a study. `current` are its features, if it has any."""
    return [
        Finding("software", "ok", software()),
        *_about_models(client, current),
        _about_memory(),
        _about_disk(folder),
    ]


def examine(study: Study, jobs: Jobs, client: ModelClient) -> list[Finding]:
    feature_set = features.load(study)
    findings = about_machine(client, study.folder, feature_set.features if feature_set else ())
    contents = f"format {len(migrations())}; {backups.contents(study)}"
    findings.append(Finding("study", "ok", contents))
    findings += [Finding("study", "problem", fault) for fault in faults(study)]
    if not study.can_write():
        findings.append(Finding("study", "problem", "the last write failed"))
    for job in jobs.failed():
        findings.append(Finding("study", "note", f"the last {job.kind} job failed: {job.message}"))
    return findings


def without_a_study(folder: Path, options: Options, report: Report, speed: bool) -> list[Finding]:
    """Check the machine alone, with a worker that lasts only as long as that takes."""
    with tempfile.TemporaryDirectory() as scratch:
        host = ModelHost(Path(scratch, "worker.log"), Path(scratch), options.ray)
        with closing(host):
            client = ModelClient(host, options, report)
            return about_machine(client, folder.resolve()) + (about_speed(client) if speed else [])


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} (not installed as a package)"


def software() -> str:
    return ", ".join([f"Python {platform.python_version()}", *map(_version, PACKAGES)])
