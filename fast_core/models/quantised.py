"""The models that run in llama.cpp, and getting their files from their publishers."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from filelock import FileLock
from huggingface_hub import (
    cached_assets_path,
    hf_hub_download,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError

from fast_core.data import Report
from fast_core.errors import StudioError
from fast_core.models import downloading

OTHER_MODELS = "You can also name a --server, or a smaller --model. Labelling still works."
SOURCE_FILES = ["*.json", "merges.txt", "model*.safetensors"]
NOT_OFFERED = (401, 403, 404)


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
            f"Could not download {model.name} ({downloading.cause_of(error)}). Check the network "
            f"and try again. {OTHER_MODELS}"
        ) from error


def _download_ready(model: Quantised, report: Report) -> Path | None:
    """None if the hub does not offer the file, as some mirrors do not."""
    try:
        size = downloading.file_size(model.ready_repository, model.file)
    except HfHubHTTPError as error:
        if error.response.status_code in NOT_OFFERED:
            return None
        raise
    download = partial(hf_hub_download, model.ready_repository, model.file)
    blobs = downloading.blobs_of(model.ready_repository)
    return Path(
        str(downloading.filling(blobs, size, f"Downloading {model.name}", download, report))
    )


def _make(model: Quantised, report: Report) -> Path:
    blobs = downloading.blobs_of(model.repository)
    source = downloading.filling(
        blobs,
        downloading.download_size(model.repository),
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
                    f"Could not make {model.name} ({downloading.cause_of(error)}). If the download "
                    f"is damaged, delete {blobs.parent} and try again. {OTHER_MODELS}"
                ) from error
            unfinished.rename(path)

    stage = f"Making {model.name} from its full weights, which is done once"
    downloading.filling(path.parent, model.file_bytes, stage, convert, report)
    return path
