"""One DuckDB file, shared between threads: cursors, transactions and copies. It knows no table."""

import logging
import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fast_core.errors import StudioError

Cursor = duckdb.DuckDBPyConnection
DATABASE = "study.duckdb"
# With one thread a query runs on its caller, and never waits for a core that the model holds.
CONFIG: dict[str, Any] = {
    "threads": 1,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_FAILED_WRITES = (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException)
_SIGNS_OF_DAMAGE = ("Corrupt database file", "Could not read enough bytes", "not a valid DuckDB")
log = logging.getLogger(__name__)


class NotSaved(StudioError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(
            "Not saved: the study's disk is full or cannot be written. Try again once it has room."
        )
        log.error("A write failed: %s", cause)


def check_damage(error: Exception) -> None:
    """Say so if an error means a damaged file. DuckDB's classes do not tell it from a full disk."""
    if any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
        raise StudioError(
            f"The study's database, {DATABASE}, is damaged or cut short. If it is a copy, copy it "
            "again. Otherwise keep it, and restore a backup into a new folder."
        ) from error


def obstacle_in(folder: Path) -> str:
    """What in a path would make DuckDB look for its files under another, if anything."""
    path = str(folder.resolve())
    for sign in "?\\":
        if sign in path and sign != os.sep:
            return f'a "{sign}"'
    return "" if path == path.encode(errors="replace").decode() else "bytes that are not UTF-8"


def check_place(folder: Path) -> None:
    if obstacle := obstacle_in(folder):
        raise StudioError(
            f"The path {str(folder.resolve())!r} holds {obstacle}, under which the database, "
            "DuckDB, cannot save. Rename that folder, or name another with --study."
        )


def insert(cursor: Cursor, table: str, columns: Mapping[str, Any]) -> None:
    """Add many rows at once, given column by column."""
    incoming = pa.table(dict(columns))
    if incoming.num_rows:
        cursor.register("incoming", incoming)
        cursor.execute(f"INSERT INTO {table} BY NAME SELECT * FROM incoming")
        cursor.unregister("incoming")


def fetch_records(cursor: Cursor) -> list[dict[str, Any]]:
    """The rows of the cursor's last query, each as a mapping from column names to values."""
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


class Database:
    def __init__(self, file: Path) -> None:
        self.failing = False  # Whether the last write failed.
        self._file = file
        self._connection = duckdb.connect(file, config=CONFIG)
        self._writing = threading.Lock()
        self._copying = threading.Lock()
        self._gate = threading.Condition()  # Guards the connection and the two fields below.
        self._open_cursors = 0
        self._broken = False

    def _reconnect(self) -> None:
        """Open the file again if DuckDB has given up on it, as it does after some failed writes.

        That replays what was committed.
        """
        ready = self._gate.wait_for(lambda: not (self._broken and self._open_cursors), timeout=5)
        if ready and self._broken:
            self._connection.close()
            self._connection = duckdb.connect(self._file, config=CONFIG)
            self._broken = False

    @contextmanager
    def cursor(self) -> Iterator[Cursor]:
        try:
            with self._gate:
                self._reconnect()
                cursor = self._connection.cursor()
                self._open_cursors += 1
            try:
                yield cursor
            finally:
                cursor.close()
                with self._gate:
                    self._open_cursors -= 1
                    self._gate.notify_all()
        except duckdb.Error as error:
            if isinstance(error, duckdb.FatalException):
                self._broken = True
            check_damage(error)
            if not isinstance(error, _FAILED_WRITES):
                raise
            self.failing = True
            raise NotSaved(error) from error

    @contextmanager
    def transaction(self) -> Iterator[Cursor]:
        """Write all or nothing. Writers take turns, so none comes between a check and its write."""
        with self._writing, self.cursor() as cursor:
            cursor.begin()
            yield cursor  # If the block raises, closing the cursor rolls it back.
            cursor.commit()
            self.failing = False

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[tuple]:
        with self.cursor() as cursor:
            return cursor.execute(query, parameters).fetchall()

    def records(self, query: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        """Each row as a mapping from its columns' names to its values."""
        with self.cursor() as cursor:
            return fetch_records(cursor.execute(query, parameters))

    def value(self, query: str, parameters: Sequence[object] = ()) -> Any:
        """The first value of the first row, or None if there are no rows."""
        rows = self.rows(query, parameters)
        return rows[0][0] if rows else None

    def table(self, query: str, parameters: Sequence[object] = ()) -> pa.Table:
        with self.cursor() as cursor:
            return cursor.sql(query, params=parameters).to_arrow_table()

    def write(self, query: str, parameters: Sequence[object] = ()) -> list[tuple]:
        """Run one statement as a transaction of its own."""
        with self._writing, self.cursor() as cursor:
            rows = cursor.execute(query, parameters).fetchall()
            self.failing = False
            return rows

    def _copy(self, cursor: Cursor, file: Path) -> None:
        quoted = str(file).replace("'", "''")
        cursor.execute(f"ATTACH '{quoted}' AS fresh")
        try:
            with cursor.cursor() as copying:  # One transaction, so the copy is of one moment.
                copying.execute(
                    f"BEGIN; COPY FROM DATABASE {self._file.stem} TO fresh; "
                    "COMMIT; CHECKPOINT fresh"
                )
        finally:
            cursor.execute("DETACH fresh")

    def copy_to(self, file: Path) -> None:
        """Copy the database to a new file. Readers and writers carry on meanwhile."""
        with self._copying, self.cursor() as cursor:
            try:
                self._copy(cursor, file)
            except duckdb.Error as error:
                check_damage(error)
                # The copy's disk is at fault, not the study's.
                raise OSError(str(error)) from error

    @property
    def room_to_rewrite(self) -> tuple[int, int]:
        """The bytes that a rewrite may need, for a checkpoint and a copy, and those free."""
        size = sum(file.stat().st_size for file in self._file.parent.glob(f"{DATABASE}*"))
        return 2 * size + 2**20, shutil.disk_usage(self._file.parent).free

    def rewrite(self) -> None:
        """Copy the living rows to a new file and swap it in, as DELETE leaves their bytes."""
        fresh = self._file.with_suffix(".rewriting")

        def remove_copy() -> None:
            fresh.unlink(missing_ok=True)
            Path(f"{fresh}.wal").unlink(missing_ok=True)

        with self._copying, self._writing, self._gate:
            self._gate.wait_for(lambda: not self._open_cursors)
            remove_copy()
            try:
                with self.cursor() as cursor:
                    cursor.execute("CHECKPOINT")
                    self._copy(cursor, fresh)
                self._connection.close()
                fresh.replace(self._file)
            finally:
                self._connection.close()
                self._broken = True  # So the next cursor opens whichever file is then in place.
                remove_copy()  # Half a copy would keep the disk full.

    def close(self) -> None:
        with self._gate:
            self._gate.wait_for(lambda: not self._open_cursors)
            self._connection.close()
            self._broken = False
