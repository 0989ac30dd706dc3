"""A study's folder: holding it, creating and migrating its database, checking and zipping it."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from itertools import chain
from pathlib import Path

import duckdb
import filelock
from safetensors import SafetensorError, safe_open

from fast_core.errors import StudioError
from storage.database import CONFIG, DATABASE, Cursor, Database, NotSaved, check_place, obstacle_in
from storage.scratch import SCRATCH, Scratch, remove

LOCK = "study.lock"
SERVER = "server.json"  # Where the app that holds the study can be reached.
ERASING = "erasing"  # This file exists while deleted rows may still be in the database's file.
BACKUPS = "backups"
STYLE_MODELS = "style-models"
OWN_FOLDERS = ("adapters", "checkpoints", "logs", STYLE_MODELS, SCRATCH)
OWN_FILES = (LOCK, ERASING, SERVER)  # And any that start with the database's name.


def migrations() -> list[str]:
    """The scripts that build the schema, in order. Their number is today's format."""
    folder = files("storage").joinpath("migrations")
    scripts = sorted(folder.iterdir(), key=lambda script: script.name)
    return [script.read_text("utf-8") for script in scripts if script.name.endswith(".sql")]


def now() -> datetime:
    """The time as it is stored: in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def in_use(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True


def _create(file: Path) -> None:
    """Create a database under another name first, so that a kill cannot leave half a header."""
    draft = file.with_suffix(".creating")
    draft.unlink(missing_ok=True)
    duckdb.connect(draft, config=CONFIG).close()
    draft.rename(file)


def _format_of(file: Path) -> int:
    """How many migrations a database has had."""
    # Read-only, because merely opening and closing a database for writing can change its files.
    with duckdb.connect(file, read_only=True, config=CONFIG) as reader:
        reader.execute("SELECT 1 FROM duckdb_tables() WHERE table_name = 'migrations'")
        if not reader.fetchall():
            return 0
        return reader.execute("SELECT max(version) FROM migrations").fetchall()[0][0]


@dataclass(frozen=True)
class Erasure:
    cursor: Cursor
    files: list[Path]  # They are deleted after the commit, so that no row is left without its file.


class Study(Database):
    """An open study. Threads may share it, but only one process can hold it at a time."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder.resolve()
        file = self.folder / DATABASE
        scripts = migrations()
        self.scratch = Scratch(self.folder)
        check_place(folder)
        if not create and not file.exists():
            raise StudioError(
                f"There is no study in {folder}. "
                f"Make one with `fast-studio import FILE --study {folder}`, "
                "or name another folder with --study."
            )
        self._lock = filelock.FileLock(self.folder / LOCK, thread_local=False)
        try:
            with ExitStack() as undo:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                undo.enter_context(self._lock.acquire(timeout=0))
                (self.folder / SERVER).unlink(missing_ok=True)  # That of an app which was killed.
                if not file.exists():
                    _create(file)
                if (version := _format_of(file)) > len(scripts):
                    raise StudioError(
                        f"The study in {folder} has format {version}, and this FaST Studio knows "
                        f"formats up to {len(scripts)}. Upgrade FaST Studio; "
                        "the study was not changed."
                    )
                self.scratch.sweep()
                super().__init__(file)
                undo.callback(super().close)
                self._migrate(version, scripts)
                self._finish_erasing()
                undo.pop_all()
        except filelock.Timeout:
            raise StudioError(
                f"The study in {folder} is in use by another FaST Studio process. "
                "Wait for it or stop it, or name another folder with --study."
            ) from None
        except (OSError, duckdb.Error) as error:
            raise StudioError(f"Could not open the study in {folder}: {error}") from error

    def _migrate(self, version: int, scripts: list[str]) -> None:
        if 0 < version < len(scripts):
            backups = self.folder / BACKUPS
            backups.mkdir(exist_ok=True)
            for unfinished in backups.glob("tmp*"):  # Version 0.1.0 left these.
                shutil.rmtree(unfinished)
            write_archive(self, backups / f"format-{version}.zip", replace=True)
        for number, script in enumerate(scripts[version:], start=version + 1):
            with self.transaction() as cursor:
                cursor.execute(
                    "CREATE TABLE IF NOT EXISTS migrations (version INTEGER, applied_at TIMESTAMP)"
                )
                cursor.execute(script)
                cursor.execute("INSERT INTO migrations VALUES (?, ?)", [number, now()])
            self.write("CHECKPOINT")  # Schema changes left in the log have failed to replay.

    def check_room_to_erase(self) -> None:
        needed, free = self.room_to_rewrite
        if free < needed:
            raise StudioError(
                f"Nothing was removed: that takes {needed / 1e6:,.0f} MB free on the study's disk, "
                f"to write its file afresh. It has {free / 1e6:,.0f}. Make room, and try again."
            )

    @contextmanager
    def erasing(self) -> Iterator[Erasure]:
        """Open a transaction whose deleted rows leave the file too.

        If it is cut short before its commit, nothing is erased. After it, the next opening of the
        study finishes the work.
        """
        self.check_room_to_erase()
        try:
            (self.folder / ERASING).touch()
        except OSError as error:
            raise NotSaved(error) from error
        files: list[Path] = []
        with self.transaction() as cursor:
            yield Erasure(cursor, files)
        for path in files:
            remove(path)
        if not self._finish_erasing():
            raise StudioError(
                "The rows are deleted, but the disk has no room to rewrite the study's file, "
                "which still holds their bytes. Make room and restart the app; "
                "it then finishes this."
            )

    def _finish_erasing(self) -> bool:
        """Rewrite the file if an erasure is pending, and say whether none is left."""
        with suppress(NotSaved):
            if (self.folder / ERASING).exists():
                self.rewrite()
                (self.folder / ERASING).unlink()
        return not (self.folder / ERASING).exists()

    def can_write(self) -> bool:
        """Whether the study can be written to.

        After a failure it tries a write, as a proxy may send none until the app looks healthy.
        """
        if self.failing:
            with suppress(NotSaved):
                self.write(
                    "UPDATE migrations SET applied_at = applied_at + INTERVAL 1 MICROSECOND "
                    "WHERE version = 1"
                )
        return not self.failing

    def adapter_folder(self, adapter_id: str) -> Path:
        return self.folder / "adapters" / adapter_id

    def checkpoint_folder(self, person_id: int) -> Path:
        """Holds a person's unfinished tuning. No backup has it."""
        return self.folder / "checkpoints" / str(person_id)

    def job_log(self, job_id: int) -> Path:
        return self.folder / "logs" / f"job-{job_id}.log"

    def close(self) -> None:
        try:
            super().close()
            if self._lock.is_locked:
                remove(self.scratch.uploads)
        finally:
            self._lock.release()


# Faults

# Each fault, and the rows that have it.
_FAULTS = {
    "labels belong to no showing": (
        "labels l ANTI JOIN showings s ON s.id = showing_id AND s.person_id = l.person_id"
    ),
    "showings belong to nobody": "showings ANTI JOIN people p ON p.id = person_id",
    "shown responses are missing": (
        "(SELECT unnest(response_ids) AS id FROM showings WHERE reason <> 'check') "
        "ANTI JOIN responses USING (id)"
    ),
    "responses belong to no question": "responses ANTI JOIN questions q ON q.id = question_id",
    "label ids are used twice": "(SELECT id FROM labels GROUP BY id HAVING count(*) > 1)",
}


def _adapter_is_whole(folder: Path) -> bool:
    try:
        with safe_open(folder / "adapter_model.safetensors", "numpy"):
            return (folder / "adapter_config.json").is_file()
    except (OSError, SafetensorError):
        return False


def faults(study: Study) -> list[str]:
    """Describe what is true of a study and never should be."""
    counts = {fault: study.value(f"SELECT count(*) FROM {rows}") for fault, rows in _FAULTS.items()}
    damaged = 0
    for (adapter_id,) in study.rows("SELECT id FROM adapters"):
        if not _adapter_is_whole(study.adapter_folder(adapter_id)):
            damaged += 1
    counts["adapters have missing or damaged files"] = damaged
    return [f"{count:,} {fault}" for fault, count in counts.items() if count]


# The format of a backup: a zip of the database, the models and the logs, as in the folder.
# It is here because a migration writes one first.

_ARCHIVE_MEMBER = re.compile(
    rf"{re.escape(DATABASE)}|((adapters|{STYLE_MODELS})/\w+|logs)/\w[\w.-]*"
)


def write_archive(study: Study, path: Path, replace: bool = False) -> None:
    """Zip a study. The file appears whole or not at all, and only its owner can read it."""
    with study.scratch.publishing(path, replace) as draft, ExitStack() as temporary:
        # The copy goes beside the backup if it can, as the study's disk may be full.
        if obstacle_in(draft.parent):
            place = temporary.enter_context(study.scratch.inside())
        else:
            place = Path(tempfile.mkdtemp(dir=draft.parent))
        study.copy_to(place / DATABASE)
        draft.touch(mode=0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
            zipped.write(place / DATABASE, DATABASE)
            # An adapter's folder is whole before its row is written, so none that the copy names
            # is missed.
            patterns = ("adapters/*/*", f"{STYLE_MODELS}/*/*", "logs/*")
            for file in chain.from_iterable(map(study.folder.glob, patterns)):
                name = file.relative_to(study.folder).as_posix()
                if file.is_file() and _ARCHIVE_MEMBER.fullmatch(name):
                    zipped.write(file, name)


def unpack_archive(path: Path, folder: Path) -> None:
    """Unzip a backup, if it holds only a study's files and the disk has space for them."""
    with zipfile.ZipFile(path) as zipped:
        names = zipped.namelist()
        if DATABASE not in names or not all(map(_ARCHIVE_MEMBER.fullmatch, names)):
            raise StudioError(f"{path} is a zip file, but not one that `fast-studio backup` wrote.")
        size = sum(member.file_size for member in zipped.infolist())
        if size > shutil.disk_usage(folder).free:
            raise StudioError(f"The study needs {size / 1e9:.1f} GB, and this disk has less.")
        zipped.extractall(folder)


def check_not_a_studys(path: Path) -> None:
    """Refuse a place to write to if it is one of any study's own files, or leads to one."""
    target = path.resolve()
    for folder in target.parents:
        name = target.relative_to(folder).parts[0].casefold()
        own = name.startswith(DATABASE) or name in OWN_FOLDERS + OWN_FILES
        own = own or (name == BACKUPS and target.exists())
        if own and (folder / DATABASE).exists():
            raise StudioError(f"{path} belongs to the study in {folder}. Choose another place.")
