"""The format of a backup: a zip of a study's database, adapters and logs, as in its folder."""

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
    """Zip a study. The file appears whole or not at all, and only its owner can read it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            members = {DATABASE: Path(scratch, DATABASE)}
            database.copy_to(members[DATABASE])
            # An adapter's folder is whole before its row is written, so none that the copy names
            # is missed.
            for file in [*folder.glob("adapters/*/*"), *folder.glob("logs/*")]:
                name = file.relative_to(folder).as_posix()
                if file.is_file() and MEMBER.fullmatch(name):
                    members[name] = file
            draft = Path(scratch, "packed")
            _zip_privately(members, draft)
            draft.replace(path)
    except OSError as error:
        raise StudioError(
            f"Could not write the backup {path}: {error}. The study was not changed."
        ) from None


def _zip_privately(members: dict[str, Path], path: Path) -> None:
    path.touch(mode=0o600)
    with path.open("wb") as target:
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
            for name, file in members.items():
                zipped.write(file, name)
        target.flush()
        os.fsync(target.fileno())


def unpack(path: Path, folder: Path) -> None:
    """Unzip a backup, if it holds only a study's files and the disk has space for them."""
    with zipfile.ZipFile(path) as zipped:
        names = zipped.namelist()
        if DATABASE not in names or not all(map(MEMBER.fullmatch, names)):
            raise StudioError(f"{path} is a zip file, but not one that `fast-studio backup` wrote.")
        size = sum(member.file_size for member in zipped.infolist())
        if size > shutil.disk_usage(folder).free:
            raise StudioError(f"The study needs {size / 1e9:.1f} GB, and this disk has less.")
        zipped.extractall(folder)
