"""A study's temporary files, and the drafts of what it writes elsewhere.

They hold people's data, so none may outlive a kill unnoticed. They are all in one folder of the
study, or named by a note there, and opening the study sweeps it.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fast_core.errors import StudioError

SCRATCH = "study.scratch"
NOTE = ".elsewhere"


class AlreadyExists(StudioError):
    def __init__(self, path: Path, advice: str = "Choose another name.") -> None:
        super().__init__(f"{path} already exists. {advice}")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class Scratch:
    def __init__(self, study_folder: Path) -> None:
        self.folder = study_folder / SCRATCH
        self.uploads = self.folder / "uploads"

    def sweep(self) -> None:
        """Remove all that an earlier holder of the study left."""
        for note in self.folder.glob(f"*{NOTE}"):
            with suppress(OSError):  # Its disk may be gone.
                remove(_drafts(Path(os.fsdecode(note.read_bytes())), note.stem))
        for leftover in self.folder.glob("*"):
            remove(leftover)
        with suppress(OSError):  # A study opens on a full disk too.
            self.folder.mkdir(exist_ok=True)

    @contextmanager
    def inside(self) -> Iterator[Path]:
        """An empty folder for as long as the block lasts."""
        try:
            self.folder.mkdir(exist_ok=True)
            temporary = tempfile.TemporaryDirectory(dir=self.folder)
        except OSError as error:
            raise StudioError(f"Cannot write to the study's folder: {error.strerror}.") from None
        with temporary as name:
            yield Path(name)

    @contextmanager
    def publishing(self, destination: Path, replace: bool = False) -> Iterator[Path]:
        """Give the block a draft to write, as a file or a folder, and then put it in place whole.

        The draft has the destination's name, in a private folder beside it. Only with `replace`
        does it take the place of a file, even of one that appears while it is being written.
        """
        token = secrets.token_hex(8)
        note = self.folder / f"{token}{NOTE}"
        parent = destination.absolute().parent
        drafts = _drafts(parent, token)
        with suppress(OSError):  # A study on a full disk can still be copied to another.
            note.write_bytes(os.fsencode(parent))
        try:
            drafts.mkdir(mode=0o700)
            yield drafts / destination.name
            _publish(drafts / destination.name, destination, replace)
        except OSError as error:
            raise StudioError(
                f"Cannot write {destination}: {error.strerror or error}. "
                "Choose a place in a folder that exists, is writable and has room."
            ) from error
        finally:
            with suppress(OSError):  # Then the note stays, for the next sweep.
                remove(drafts)
                note.unlink(missing_ok=True)


def _drafts(parent: Path, token: str) -> Path:
    return parent / f".fast-studio-{token}"


def _publish(draft: Path, destination: Path, replace: bool) -> None:
    for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with file.open("rb+") as written:
            os.fsync(written.fileno())
    if replace and destination.is_file():
        shutil.copymode(destination, draft)
        draft.replace(destination)
        return
    try:
        if draft.is_dir():
            draft.rename(destination)  # It fails on a file, and on a folder that holds any.
        else:
            _link(draft, destination)
    except OSError:
        if destination.exists():
            raise AlreadyExists(destination) from None
        raise


def _link(draft: Path, destination: Path) -> None:
    """Give a file a name, unless that is taken. Renaming would replace what has it."""
    try:
        os.link(draft, destination)
    except OSError:  # FAT and many network disks have no hard links.
        destination.touch(exist_ok=False)
        draft.replace(destination)
