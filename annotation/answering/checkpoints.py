"""What an unfinished tuning job keeps on disk, so that it can go on after a restart.

A person's folder holds what they asked for, the run as it was planned, the folded adapter that it
starts from, and its last finished round. Each appears whole or not at all.
"""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from annotation.runtime import wire
from fast_core.errors import StudioError
from fast_core.tuning.planning import TuningPlan
from storage.study import Study

VERSION = 3  # Part of a run's key. Raise it when tuning changes, or a class that is saved here.


@dataclass(frozen=True)
class Request:
    preset: str
    model: str | None  # None leaves it to the app.


@dataclass(frozen=True)
class Run:
    plan: TuningPlan
    profile_id: int
    weights: list[float]  # The profile's, with the person's corrections.
    why_not_folded: str
    taste: str  # What they want, in words.


class Checkpoints:
    """One person's."""

    def __init__(self, study: Study, person_id: int) -> None:
        self._folder = study.checkpoint_folder(person_id)
        self._request_file = self._folder / "request.json"
        self._run_folder = self._folder / "run"
        self.start = self._run_folder / "start"  # For the folded adapter.

    def request(self) -> Request | None:
        """What the person's unfinished job was asked for, if they have one."""
        try:
            return wire.loads(self._request_file.read_bytes())
        except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
            return None

    def save_request(self, request: Request) -> None:
        _write_whole(self._request_file, wire.dumps(request))

    def run(self, key: int) -> Run | None:
        """The run that was saved under this key. One with another key is of no use."""
        path = self._run_file(key)
        if not path.exists():
            return None
        run: Run = wire.loads(path.read_bytes())
        if run.plan.start:  # The study's folder may have moved.
            return replace(run, plan=replace(run.plan, start=str(self.start)))
        return run

    def save_run(self, key: int, run: Run) -> None:
        _write_whole(self._run_file(key), wire.dumps(run))

    def _run_file(self, key: int) -> Path:
        return self._run_folder / f"{key:016x}.json"

    def after(self, rounds: int) -> Path:
        """The folder for the state after so many rounds."""
        return self._run_folder / f"round-{rounds}"

    def rounds_done(self, plan: TuningPlan) -> int:
        saved = [rounds for rounds in range(plan.steps) if self.after(rounds).exists()]
        return max(saved, default=0)

    def keep_round(self, rounds: int, folder: Path) -> None:
        """Move a finished round's folder here, in place of the one before."""
        folder.rename(self.after(rounds))
        shutil.rmtree(self.after(rounds - 1), ignore_errors=True)

    def discard_run(self) -> None:
        if self._run_folder.exists():
            for path in self._run_folder.glob("*.json"):  # First, so that no part is resumed.
                path.unlink()
            shutil.rmtree(self._run_folder)

    def discard(self) -> None:
        self._request_file.unlink(missing_ok=True)
        self.discard_run()
        shutil.rmtree(self._folder, ignore_errors=True)


def _write_whole(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise StudioError(f"Could not save the tuning job: {error.strerror}.") from None
