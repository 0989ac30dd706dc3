"""Read a study that cannot be written to. Opening one writes, so it is opened as a copy."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from fast_core.errors import StudioError
from storage.database import CONFIG, DATABASE, check_damage
from storage.study import ADAPTERS, LOGS, STYLE_MODELS, files_in_old_places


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
