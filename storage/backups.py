"""Back a study up, and restore one. Neither ever overwrites anything."""

import zipfile
import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fast_core.errors import StudioError
from storage.database import check_place
from storage.scratch import AlreadyExists, remove
from storage.study import Study, unpack_archive, write_archive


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
    """Restore a backup. The folder appears only once its study has been opened and found whole."""
    check_place(folder)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise StudioError(
                f"{folder} is not empty, and restoring never overwrites. "
                "Name a new folder with --study."
            )
        folder = folder.resolve()
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = folder.with_name(f".{folder.name}.restoring")
        remove(draft)  # That of a restore which was killed.
        try:
            draft.mkdir(mode=0o700)
            unpack_archive(path, draft)
            with closing(Study(draft)) as study:
                restored = contents(study)
            if folder.exists():
                folder.rmdir()
            draft.rename(folder)
        finally:
            remove(draft)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise StudioError(
            f"{path} is damaged, or is not a backup ({error}). Nothing was restored."
        ) from None
    except OSError as error:
        raise StudioError(f"Could not restore {path}: {error}. Nothing was restored.") from None
    return restored
