"""The format of a backup: a zip of a study's database, adapters and logs, laid out as in its folder."""

import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

from fast_core.errors import StudioError
from storage.database import DATABASE, Database

MEMBER = re.compile(rf"{re.escape(DATABASE)}|(adapters/\w+|logs)/\w[\w.-]*")


def write(database: Database, folder: Path, path: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            copy, packed = Path(scratch, DATABASE), Path(scratch, "packed")
            database.copy_to(copy)
            # An adapter's folder is whole before its row is written, so none that the copy names is missed.
            others = [file for pattern in ("adapters/*/*", "logs/*") for file in folder.glob(pattern) if file.is_file()]
            members = {DATABASE: copy} | {file.relative_to(folder).as_posix(): file for file in others}
            with open(packed, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as target:
                with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
                    for name in filter(MEMBER.fullmatch, members):
                        zipped.write(members[name], name)
                target.flush()
                os.fsync(target.fileno())
            packed.replace(path)
    except OSError as error:
        raise StudioError(f"Could not write the backup {path}: {error}. The study was not changed.") from None


def unpack(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as zipped:
        names, size = zipped.namelist(), sum(member.file_size for member in zipped.infolist())
        if DATABASE not in names or not all(map(MEMBER.fullmatch, names)):
            raise StudioError(f"{path} is a zip file, but not one that `fast-studio backup` wrote.")
        if size > shutil.disk_usage(folder).free:
            raise StudioError(f"The study needs {size / 1e9:.1f} GB, and this disk has less.")
        zipped.extractall(folder)
