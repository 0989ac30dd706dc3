"""Back a study up, and restore one. Neither ever overwrites anything."""

import tempfile
import zipfile
import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fast_core.errors import StudioError
from storage import archive
from storage.study import Study


@dataclass(frozen=True)
class Contents:
    people: int
    labels: int  # Every one ever given, changes of mind included.
    adapters: int

    def __str__(self) -> str:
        return f"{self.people:,} people, {self.labels:,} labels and {self.adapters:,} adapters"


def contents(study: Study) -> Contents:
    tables = ("people WHERE role = 'annotator'", "labels", "adapters")
    return Contents(*(study.rows(f"SELECT count(*) FROM {table}")[0][0] for table in tables))


def back_up(study: Study, path: Path) -> Contents:
    """Labelling goes on meanwhile. The backup holds every label that was acknowledged before it began."""
    if path.exists():
        raise StudioError(f"{path} already exists. Name a new file, so that no backup is ever overwritten.")
    held = contents(study)
    archive.write(study, study.folder, path)
    return held


def restore(path: Path, folder: Path) -> Contents:
    """The folder appears only once the study in it has been opened and found whole."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise StudioError(f"{folder} is not empty, and restoring never overwrites. Name a new folder with --study.")
        folder = folder.resolve()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fresh = Path(scratch, folder.name)
            fresh.mkdir(mode=0o700)
            archive.unpack(path, fresh)
            with closing(Study(fresh)) as study:
                held = contents(study)
            if folder.exists():
                folder.rmdir()
            fresh.rename(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise StudioError(f"{path} is damaged, or is not a backup ({error}). Nothing was restored.") from None
    except OSError as error:
        raise StudioError(f"Could not restore {path}: {error}. Nothing was restored.") from None
    return held
