"""A study folder and its DuckDB file: opening, migrating, transactions. It knows no table's meaning."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import filelock
import pyarrow as pa

from fast_core.errors import StudioError

Cursor = duckdb.DuckDBPyConnection
DATABASE, LOCK = "study.duckdb", "study.lock"
# With one thread a query runs on its caller and never waits for a core that the model worker holds.
CONFIG: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}


def migrations() -> list[str]:
    scripts = sorted(files("storage").joinpath("migrations").iterdir(), key=lambda script: script.name)
    return [script.read_text("utf-8") for script in scripts if script.name.endswith(".sql")]


def now() -> datetime:
    """Times are stored in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def insert(cursor: Cursor, table: str, columns: Mapping[str, Any]) -> None:
    """Add many rows at once, given column by column."""
    incoming = pa.table(dict(columns))
    if incoming.num_rows:
        cursor.register("incoming", incoming)
        cursor.execute(f"INSERT INTO {table} BY NAME SELECT * FROM incoming")
        cursor.unregister("incoming")


def in_use(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True


class Study:
    """Safe to share between threads. Only one process can hold a study at a time."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder.resolve()
        self._file = self.folder / DATABASE
        if not create and not self._file.exists():
            raise StudioError(
                f"There is no study in {folder}. Make one with `fast-studio import FILE --study {folder}`, "
                "or name another folder with --study."
            )
        self._lock = filelock.FileLock(self.folder / LOCK, thread_local=False)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
            self._connection = duckdb.connect(self._file, config=CONFIG)
        except filelock.Timeout:
            raise StudioError(
                f"The study in {folder} is in use by another FaST Studio process. "
                "Wait for it or stop it, or name another folder with --study."
            ) from None
        except (OSError, duckdb.Error) as error:
            self._lock.release()
            raise StudioError(f"Could not open the study in {folder}: {error}") from error
        self._writing = threading.Lock()
        self._gate = threading.Condition()
        self._open_cursors = 0
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def _migrate(self) -> None:
        scripts, version = migrations(), 0
        if self.rows("SELECT 1 FROM duckdb_tables() WHERE table_name = 'migrations'"):
            [(version,)] = self.rows("SELECT max(version) FROM migrations")
        if version > len(scripts):
            raise StudioError(
                f"The study in {self.folder} has format {version}, and this FaST Studio knows formats up "
                f"to {len(scripts)}. Upgrade FaST Studio; the study was not changed."
            )
        for number, script in enumerate(scripts[version:], start=version + 1):
            with self.transaction() as cursor:
                cursor.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER, applied_at TIMESTAMP)")
                cursor.execute(script)
                cursor.execute("INSERT INTO migrations VALUES (?, ?)", [number, now()])
            self._connection.execute("CHECKPOINT")  # Schema changes left in the log have failed to replay.

    @contextmanager
    def cursor(self) -> Iterator[Cursor]:
        with self._gate:
            cursor = self._connection.cursor()
            self._open_cursors += 1
        try:
            yield cursor
        finally:
            cursor.close()
            with self._gate:
                self._open_cursors -= 1
                self._gate.notify_all()

    @contextmanager
    def transaction(self) -> Iterator[Cursor]:
        """All or nothing. Writers take turns, so a check and the write that follows it cannot be split."""
        with self._writing, self.cursor() as cursor:
            cursor.begin()
            try:
                yield cursor  # If the block raises, closing the cursor rolls it back.
                cursor.commit()
            except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
                raise StudioError(f"Not saved: the study's file could not be written ({error}).") from error

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[tuple]:
        with self.cursor() as cursor:
            return cursor.execute(query, parameters).fetchall()

    def table(self, query: str, parameters: Sequence[object] = ()) -> pa.Table:
        with self.cursor() as cursor:
            return cursor.sql(query, params=parameters).to_arrow_table()

    def write(self, query: str, parameters: Sequence[object] = ()) -> list[tuple]:
        with self.transaction() as cursor:
            return cursor.execute(query, parameters).fetchall()

    def rewrite(self) -> None:
        """Copy the living rows to a new file and swap it in: DELETE alone leaves their bytes behind."""
        fresh = self._file.with_suffix(".rewriting")
        with self._writing, self._gate:
            self._gate.wait_for(lambda: not self._open_cursors)
            for leftover in self.folder.glob(f"{fresh.name}*"):
                leftover.unlink()
            quoted = str(fresh).replace("'", "''")
            self._connection.execute(f"CHECKPOINT; ATTACH '{quoted}' AS fresh")
            try:
                self._connection.execute("COPY FROM DATABASE study TO fresh")
            finally:
                self._connection.execute("DETACH fresh")
            self._connection.close()
            try:
                fresh.replace(self._file)
            finally:
                self._connection = duckdb.connect(self._file, config=CONFIG)

    def adapter_folder(self, adapter_id: str) -> Path:
        return self.folder / "adapters" / adapter_id

    def job_log(self, job_id: int) -> Path:
        return self.folder / "logs" / f"job-{job_id}.log"

    def close(self) -> None:
        with self._gate:
            self._gate.wait_for(lambda: not self._open_cursors)
            self._connection.close()
        self._lock.release()
