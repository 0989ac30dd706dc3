"""A study's folder: holding it, creating and migrating its database, checking and zipping it."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import duckdb
import filelock
from safetensors import SafetensorError, safe_open

from fast_core.errors import StudioError
from storage import old_layout
from storage.database import (
    CONFIG,
    DATABASE,
    Cursor,
    Database,
    NotSaved,
    check_damage,
    check_place,
    obstacle_in,
)
from storage.scratch import SCRATCH, Scratch, remove

LOCK = "study.lock"
# Other work may be put in a study's folder. So all that the study writes and deletes is in here or
# in its scratch folder, apart from the database and the lock.
FILES = "study.files"
SERVER = f"{FILES}/server.json"  # Where the app that holds the study can be reached.
ERASING = f"{FILES}/erasing"  # It exists while deleted rows may still be in the database's file.
ADAPTERS = f"{FILES}/adapters"
BACKUPS = f"{FILES}/backups"
CHECKPOINTS = f"{FILES}/checkpoints"
LOGS = f"{FILES}/logs"
STYLE_MODELS = f"{FILES}/style-models"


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


def is_read_only(folder: Path) -> bool:
    file = folder / DATABASE
    return os.access(file, os.R_OK) and not all(os.access(path, os.W_OK) for path in (folder, file))


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other processes out of a study's folder, which is made if need be."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder.resolve() / LOCK, thread_local=False).acquire(timeout=0)
    except filelock.Timeout:
        raise StudioError(
            f"The study in {folder} is in use by another FaST Studio process. "
            "Wait for it or stop it, or name another folder with --study."
        ) from None
    with held:
        yield


def _check_usable(folder: Path, create: bool) -> None:
    check_place(folder)
    if is_read_only(folder):
        raise StudioError(
            f"The study in {folder} is read-only, so it can only be exported or backed up. "
            "For anything else, restore such a backup into a new folder."
        )
    if (folder / DATABASE).exists():
        return
    if not create:
        raise StudioError(
            f"There is no study in {folder}. "
            f"Make one with `fast-studio import FILE --study {folder}`, "
            "or name another folder with --study."
        )
    if (folder / FILES).exists():  # A new study would clear them away as its own leftovers.
        raise StudioError(
            f"{folder} holds {FILES}, but no {DATABASE} to go with it. "
            "Put that back, or name another folder with --study."
        )


def format_of(cursor: Cursor) -> int:
    """How many migrations a database has had."""
    if not cursor.execute("FROM duckdb_tables() WHERE table_name = 'migrations'").fetchall():
        return 0
    return cursor.execute("SELECT max(version) FROM migrations").fetchall()[0][0]


def files_in_old_places(cursor: Cursor, folder: Path) -> list[Path]:
    """The files that belong under `FILES`, in a study of an older version or an unzipped backup."""
    version = format_of(cursor)
    is_unzipped = version > max(old_layout.FORMATS) and not (folder / FILES).exists()
    is_old = version in old_layout.FORMATS
    return old_layout.own_files(cursor, folder) if is_old or is_unzipped else []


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
        try:
            _check_usable(folder, create)
            with ExitStack() as undo:
                undo.enter_context(holding(folder))
                if not file.exists():
                    with self.scratch.inside() as draft:  # So a kill cannot leave half a header.
                        duckdb.connect(draft / DATABASE, config=CONFIG).close()
                        (draft / DATABASE).rename(file)
                # Read-only, as merely opening a database for writing can change its files.
                with duckdb.connect(file, read_only=True, config=CONFIG) as reader:
                    version = format_of(reader)
                    if version > len(scripts):
                        raise StudioError(
                            f"The study in {folder} has format {version}, and this FaST Studio "
                            f"knows formats up to {len(scripts)}. Upgrade FaST Studio; "
                            "the study was not changed."
                        )
                    strays = files_in_old_places(reader, self.folder)
                self.scratch.sweep()
                (self.folder / FILES).mkdir(exist_ok=True)
                old_layout.move(strays, self.folder, self.folder / FILES)
                (self.folder / SERVER).unlink(missing_ok=True)  # That of an app which was killed.
                super().__init__(file)
                undo.callback(super().close)
                self._migrate(version, scripts)
                self._finish_erasing()
                undo.callback(remove, self.scratch.uploads)
                self._closing = undo.pop_all()
        except (OSError, duckdb.Error) as error:
            check_damage(error)
            raise StudioError(f"Could not open the study in {folder}: {error}") from error

    def _migrate(self, version: int, scripts: list[str]) -> None:
        if 0 < version < len(scripts):
            backups = self.folder / BACKUPS
            backups.mkdir(exist_ok=True)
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

    def rewrite_later(self) -> None:
        """Have deleted rows leave the file at the next erasure, or when it is next opened."""
        try:
            (self.folder / ERASING).touch()
        except OSError as error:
            raise NotSaved(error) from error

    @contextmanager
    def erasing(self) -> Iterator[Erasure]:
        """Open a transaction whose deleted rows leave the file too.

        If it is cut short before its commit, nothing is erased. After it, the next opening of the
        study finishes the work.
        """
        self.check_room_to_erase()
        self.rewrite_later()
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
        return self.folder / ADAPTERS / adapter_id

    def checkpoint_folder(self, person_id: int) -> Path:
        """Holds a person's unfinished tuning. No backup has it."""
        return self.folder / CHECKPOINTS / str(person_id)

    def job_log(self, job_id: int) -> Path:
        return self.folder / LOGS / f"job-{job_id}.log"

    def close(self) -> None:
        self._closing.close()


# Faults

# Each fault, and the rows that have it.
_FAULTS = {
    "labels belong to no presentation": (
        "labels l ANTI JOIN presentations s ON s.id = presentation_id AND s.person_id = l.person_id"
    ),
    "presentations belong to nobody": "presentations ANTI JOIN people p ON p.id = person_id",
    "shown responses are missing": (
        "(SELECT unnest(response_ids) AS id FROM presentations WHERE reason <> 'check') "
        "ANTI JOIN responses USING (id)"
    ),
    "pieces of feedback belong to nobody": "feedback ANTI JOIN people p ON p.id = person_id",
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
    return [f"{fault}: {count:,}" for fault, count in counts.items() if count]


# The format of a backup: a zip of the database, and the models and the logs as they lie in FILES.
# It is here because a migration writes one first.

_ARCHIVE_MEMBER = re.compile(rf"{re.escape(DATABASE)}|((adapters|style-models)/\w+|logs)/\w[\w.-]*")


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
            for file in (study.folder / FILES).rglob("*"):
                name = file.relative_to(study.folder / FILES).as_posix()
                if file.is_file() and _ARCHIVE_MEMBER.fullmatch(name):
                    zipped.write(file, name)


def unpack_archive(zipped: zipfile.ZipFile, folder: Path) -> None:
    """Unzip a backup, if it holds only a study's files and the disk has space for them."""
    names = zipped.namelist()
    if DATABASE not in names or not all(map(_ARCHIVE_MEMBER.fullmatch, names)):
        raise StudioError(
            f"{zipped.filename} is a zip file, but not one that `fast-studio backup` wrote."
        )
    size = sum(member.file_size for member in zipped.infolist())
    if size > shutil.disk_usage(folder).free:
        raise StudioError(f"The study needs {size / 1e9:.1f} GB, and this disk has less.")
    for name in names:
        zipped.extract(name, folder if name == DATABASE else folder / FILES)


def check_not_a_studys(path: Path) -> None:
    """Refuse a place to write to if it is one of any study's own files, or leads to one."""
    target = path.resolve()
    for folder in target.parents:
        name = target.relative_to(folder).parts[0].casefold()
        own = name.startswith(DATABASE) or name in (LOCK, FILES, SCRATCH)
        if own and (folder / DATABASE).exists():
            raise StudioError(f"{path} belongs to the study in {folder}. Choose another place.")
