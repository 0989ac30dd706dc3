"""Fetch a model, with its size and progress. A quantised one is made here if none is offered."""

import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import psutil
from filelock import FileLock
from huggingface_hub import (
    cached_assets_path,
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    model_info,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError

from fast_core.data import Progress, Report
from fast_core.errors import StudioError

Result = TypeVar("Result")
WEIGHTS_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors")

OTHER_MODELS = "You can also name a --server, or a smaller --model. Labelling still works."
SOURCE_FILES = ["*.json", "merges.txt", "model*.safetensors"]
NOT_OFFERED = (401, 403, 404)


def file_size(repository: str, file: str) -> int:
    return get_hf_file_metadata(hf_hub_url(repository, file)).size or 0


def download_size(name: str) -> int:
    """The bytes of a hub model's weights, or zero if the hub does not say."""
    try:
        files = [file.rfilename for file in model_info(name, timeout=10).siblings or []]
        return sum(file_size(name, file) for file in files if WEIGHTS_FILE.fullmatch(file))
    except Exception:  # If the hub is out of reach, the download itself will say so.
        return 0


def blobs_of(repository: str) -> Path:
    """Where the hub's library keeps a repository's files, whole or in part."""
    return Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--"), "blobs")


def cause_of(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def _bytes_in(folder: Path) -> int:
    total = 0
    for file in folder.glob("*"):
        with suppress(OSError):  # A finished file is renamed while it is being counted.
            total += file.stat().st_size
    return total


def filling(
    folder: Path, size: int, stage: str, work: Callable[[], Result], report: Report
) -> Result:
    """Run work that writes `size` bytes to a folder, and report how many are there.

    The work has a thread of its own, so it goes on while more urgent tasks run in `report`.
    """
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if free < size - _bytes_in(folder):
        raise StudioError(
            f"The model needs {size / 1e9:.1f} GB of disk in {nearest}, and {free / 1e9:.1f} GB is "
            "free. Make room, or set HF_HOME to a folder on another disk. Labelling still works."
        )
    if size:
        stage += f" ({size / 1e6:,.0f} MB)"
    report(Progress(stage))  # Before it starts, so that it can still be stopped.
    thread = ThreadPoolExecutor(1)
    outcome = thread.submit(work)
    thread.shutdown(wait=False)
    while not wait([outcome], timeout=0.5).done:
        done = _bytes_in(folder)
        report(Progress(stage, min(done, size), size, remark=f"{done / 1e6:,.0f} MB so far"))
    return outcome.result()


@dataclass(frozen=True)
class Quantised:
    repository: str  # Its safetensors. The ready files are in this with "-GGUF" added.
    quantisation: str
    file_bytes: int
    memory_bytes: int  # The least that a machine must have, to run the app with it.

    @property
    def name(self) -> str:
        return f"{self.repository}:{self.quantisation}"

    @property
    def ready_repository(self) -> str:
        return f"{self.repository}-GGUF"

    @property
    def file(self) -> str:
        return f"{self.repository.partition('/')[2]}-{self.quantisation}.gguf"

    @property
    def made_here(self) -> Path:
        """Where the file is if it had to be made on this machine."""
        return cached_assets_path("fast-studio", self.repository, self.quantisation) / self.file

    def on_disk(self) -> Path | None:
        ready = try_to_load_from_cache(self.ready_repository, self.file)
        if isinstance(ready, str):
            return Path(ready)
        return self.made_here if self.made_here.exists() else None


GRANITE = Quantised("ibm-granite/granite-3.3-2b-instruct", "Q4_0", 1_478_000_000, 3_500_000_000)
# Far too small to answer well. It tries llama.cpp out on a machine, in seconds.
TRIAL = Quantised("HuggingFaceTB/SmolLM2-135M-Instruct", "Q8_0", 145_000_000, 1_500_000_000)
BY_NAME = {model.name: model for model in (GRANITE, TRIAL)}


def fetch(model: Quantised, report: Report) -> Path:
    """The model's file: from this disk, else the publisher's ready one, else made here once."""
    memory = psutil.virtual_memory().total
    if memory < model.memory_bytes:
        raise StudioError(
            f"{model.name} needs a machine with {model.memory_bytes / 1e9:.1f} GB of memory, and "
            f"this one has {memory / 1e9:.1f}. {OTHER_MODELS}"
        )
    try:
        return model.on_disk() or _download_ready(model, report) or _make(model, report)
    except StudioError:
        raise
    except Exception as error:  # The hub's library fails in many ways.
        raise StudioError(
            f"Could not download {model.name} ({cause_of(error)}). Check the network "
            f"and try again. {OTHER_MODELS}"
        ) from error


def _download_ready(model: Quantised, report: Report) -> Path | None:
    """None if the hub does not offer the file, as some mirrors do not."""
    try:
        size = file_size(model.ready_repository, model.file)
    except HfHubHTTPError as error:
        if error.response.status_code in NOT_OFFERED:
            return None
        raise
    download = partial(hf_hub_download, model.ready_repository, model.file)
    blobs = blobs_of(model.ready_repository)
    return Path(str(filling(blobs, size, f"Downloading {model.name}", download, report)))


def _make(model: Quantised, report: Report) -> Path:
    blobs = blobs_of(model.repository)
    source = filling(
        blobs,
        download_size(model.repository),
        f"Downloading the full weights of {model.repository}, as the hub offers no ready file",
        partial(snapshot_download, model.repository, allow_patterns=SOURCE_FILES),
        report,
    )
    path = model.made_here

    def convert() -> None:
        from fast_core.models import converting  # It imports torch.

        unfinished = path.with_suffix(".partial")
        with FileLock(path.with_suffix(".lock")):  # Another app may be making it too.
            if path.exists():
                return
            try:
                converting.convert(Path(str(source)), unfinished, model.quantisation)
            except Exception as error:
                unfinished.unlink(missing_ok=True)
                raise StudioError(
                    f"Could not make {model.name} ({cause_of(error)}). If the download "
                    f"is damaged, delete {blobs.parent} and try again. {OTHER_MODELS}"
                ) from error
            unfinished.rename(path)

    stage = f"Making {model.name} from its full weights, which is done once"
    filling(path.parent, model.file_bytes, stage, convert, report)
    return path
