"""Back a study up, and restore one. Neither ever overwrites anything."""

import zipfile
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from fast_core.errors import StudioError
from storage.database import DATABASE, check_place
from storage.scratch import SCRATCH, AlreadyExists, Scratch, remove
from storage.study import FILES, LOCK, Study, holding, unpack_archive, write_archive


@dataclass(frozen=True)
class Contents:
    people: int
    labels: int  # Every one ever given, changes of mind included.
    adapters: int

    def __str__(self) -> str:
        return f"{self.people:,} people, {self.labels:,} labels and {self.adapters:,} adapters"


def contents(study: Study) -> Contents:
    return Contents(
        people=study.value("SELECT count(*) FROM people WHERE role = 'annotator'"),
        labels=study.value("SELECT count(*) FROM labels"),
        adapters=study.value("SELECT count(*) FROM adapters"),
    )


def back_up(study: Study, path: Path) -> Contents:
    """Write a backup with every label acknowledged before it began. Labelling goes on meanwhile."""
    if path.exists():
        raise AlreadyExists(path, "Name a new file, so that no backup is ever overwritten.")
    saved = contents(study)
    write_archive(study, path)
    return saved


def restore(path: Path, folder: Path) -> Contents:
    """Restore a backup. The study appears only once it has been opened and found whole."""
    check_place(folder)
    try:
        _check_empty(folder)
        is_new = not folder.exists()
        with zipfile.ZipFile(path) as zipped, holding(folder):
            _check_empty(folder)  # Another restore may have finished meanwhile.
            try:
                return _install(zipped, folder)
            except BaseException:
                with suppress(OSError):
                    remove(folder / SCRATCH)
                    remove(folder / LOCK)
                    if is_new:
                        folder.rmdir()
                raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise StudioError(
            f"{path} is damaged, or is not a backup ({error}). Nothing was restored."
        ) from None
    except OSError as error:
        raise StudioError(f"Could not restore {path}: {error}. Nothing was restored.") from None


def _check_empty(folder: Path) -> None:
    """Hidden files, and those of a restore that was killed, do not count."""
    if {entry.name for entry in folder.glob("[!.]*")} - {LOCK, SCRATCH, "lost+found"}:
        raise StudioError(
            f"{folder} is not empty, and restoring never overwrites. "
            "Name a new folder with --study."
        )


def _install(zipped: zipfile.ZipFile, folder: Path) -> Contents:
    scratch = Scratch(folder)
    scratch.sweep()
    with scratch.inside() as draft:
        unpack_archive(zipped, draft)
        with closing(Study(draft)) as study:
            restored = contents(study)
        for name in (FILES, DATABASE):  # The database is last, as it makes the folder a study.
            (draft / name).rename(folder / name)
    return restored
