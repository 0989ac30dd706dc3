"""Copies of a study: a backup, a restored one, and the copy by which a read-only one is read.

None ever overwrites anything.
"""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from fast_core.errors import StudioError
from fast_core.text import counted
from storage.database import CONFIG, DATABASE, check_damage, check_place
from storage.scratch import SCRATCH, AlreadyExists, Scratch, remove
from storage.study import (
    ADAPTERS,
    FILES,
    LOCK,
    LOGS,
    STYLE_MODELS,
    Study,
    files_in_old_places,
    holding,
    unpack_archive,
    write_archive,
)


@dataclass(frozen=True)
class Contents:
    people: int
    labels: int  # Every one ever given, changes of mind and feedback included.
    adapters: int

    def __str__(self) -> str:
        people = counted(self.people, "person", "people")
        return f"{people}, {counted(self.labels, 'label')} and {counted(self.adapters, 'adapter')}"


def contents(study: Study) -> Contents:
    return Contents(
        people=study.value("SELECT count(*) FROM people WHERE role = 'annotator'"),
        labels=sum(study.value(f"SELECT count(*) FROM {name}") for name in ("labels", "feedback")),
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


@contextmanager
def writable_copy(folder: Path, with_files: bool) -> Iterator[Path]:
    """A private copy of the database, and `with_files` of all else that a backup holds."""
    with tempfile.TemporaryDirectory() as copy:
        try:
            # DuckDB refuses a reader while there is a writer, and so the copy is of one moment.
            with duckdb.connect(folder / DATABASE, read_only=True, config=CONFIG) as reader:
                old = map(str, files_in_old_places(reader, folder))
                files = [ADAPTERS, STYLE_MODELS, LOGS, *old]
                # The database is last, as closing it for the copy lets go of DuckDB's lock.
                for name in [*(files if with_files else []), f"{DATABASE}.wal", DATABASE]:
                    _copy(folder / name, Path(copy, name))
        except (OSError, duckdb.Error) as error:
            check_damage(error)
            raise StudioError(
                f"The study in {folder} is read-only, and could not be copied to "
                f"{Path(copy).parent} to be read: {error}"
            ) from error
        yield Path(copy)


def _copy(source: Path, target: Path) -> None:
    """Copy a file or a folder, if it is there, without its permissions."""
    if source.is_dir():
        for inner in source.iterdir():
            _copy(inner, target / inner.name)
    elif source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
