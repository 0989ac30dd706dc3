"""Find a study's files where versions 0.1 and 0.2 kept them: among whatever else its folder holds.

A name proves nothing there. A file is the study's only if a row names it by a random id, or if its
content shows that the study wrote it.
"""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from storage.database import DATABASE, Cursor
from storage.scratch import remove

FORMATS = range(4, 7)  # Those that the two versions wrote.
_REQUEST = rb'\{"dataclass": \["annotation\.answering\.checkpoints", "Request"'
_STYLE_MODEL = r"[0-9a-f]{16}_[0-9a-f]{16}(\.\w+)?"  # Two hashes, and how far it is trained.


def own_files(cursor: Cursor, folder: Path) -> list[Path]:
    """The study's files and folders, relative to its own.

    The app's log and the worker's are not among them, as another program may share those names.
    """
    return [path.relative_to(folder) for path in _find(cursor, folder) if path.exists()]


def move(names: list[Path], source: Path, target: Path) -> None:
    """Move files to the same names in another folder. After a kill it can be done again."""
    for name in names:
        remove(target / name)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / name, target / name)
        for emptied in name.parents[:-1]:
            with suppress(OSError):
                (source / emptied).rmdir()


def _find(cursor: Cursor, folder: Path) -> Iterator[Path]:
    for (adapter_id,) in cursor.execute("SELECT id FROM adapters").fetchall():
        yield folder / "adapters" / adapter_id
    for job_id, kind in cursor.execute("SELECT id, kind FROM jobs").fetchall():
        log = folder / "logs" / f"job-{job_id}.log"
        if _starts_with(log, rb"[\d-]{10} [\d:]{8} " + re.escape(f"{kind}: ".encode())):
            yield log
    for request in folder.glob("checkpoints/*/request.json"):
        if _starts_with(request, _REQUEST):
            yield request.with_name("run")  # First, as only the request shows whose it is.
            yield request
    for weights in folder.glob("style-models/*/style_model.safetensors"):
        if re.fullmatch(_STYLE_MODEL, weights.parent.name):
            yield weights.parent
    for version in FORMATS:
        backup = folder / "backups" / f"format-{version}.zip"
        with suppress(OSError, zipfile.BadZipFile):
            with zipfile.ZipFile(backup) as zipped:
                names = zipped.namelist()
            if DATABASE in names:
                yield backup
    mark = folder / "erasing"
    if mark.is_file() and not mark.stat().st_size:
        yield mark


def _starts_with(file: Path, pattern: bytes) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return bool(re.match(pattern, opened.read(200)))
    return False
