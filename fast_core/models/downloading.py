"""Say how large a model is before it is fetched, and how far the fetching has got."""

import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, model_info

from fast_core.data import Progress, Report
from fast_core.errors import StudioError

Result = TypeVar("Result")
WEIGHTS_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors")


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
