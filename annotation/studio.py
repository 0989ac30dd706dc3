"""The Python API, which the commands are built on. It opens the study itself when the app is down, and
goes through the app when it is up."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, Self

from annotation.answering.adapters import Tuning
from annotation.answering.answers import Answer
from annotation.benchmark.results import Results
from annotation.benchmark.running import Request
from annotation.commands import COMMANDS, Fit, Scoring, Written
from annotation.labelling import built_in
from annotation.learning.evaluating import Evaluation, Prediction
from annotation.learning.profiles import Profile
from annotation.operations import transfer
from annotation.operations.doctor import Finding, about_machine
from annotation.runtime import remote
from annotation.runtime.options import File, Options, model_name
from annotation.workspace import Workspace
from fast_core.data import Message, Report, ask, silent
from fast_core.errors import StudioError
from storage import backups
from storage.database import DATABASE
from storage.features import FeatureSet
from storage.files import read_rows


class Studio:
    """One study. Every method runs whichever earlier steps are missing, and raises `StudioError` on bad input."""

    def __init__(
        self,
        study: File = "study",
        *,
        model: File | None = None,
        embedder: File | None = None,
        scorer: Literal["embedding", "judge"] | None = None,
        discovery: Literal["catalogue", "model"] | None = None,
        server: str | None = None,
        server_model: str | None = None,
        ray: str | None = None,
        progress: Report = silent,
    ) -> None:
        self._folder = Path(study)
        self._options = Options.given(model, embedder, scorer, discovery, server, server_model, ray)
        self._report = progress
        self._space: Workspace | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the study and the models."""
        if self._space:
            self._space.close()
            self._space = None

    def _app(self) -> remote.App | None:
        return None if self._space else remote.running_app(self._folder)

    def _open(self, create: bool = False) -> Workspace:
        if self._space is None:
            self._space = Workspace(self._folder, self._options, create)
        return self._space

    def _run(self, command: str, *arguments: object) -> Any:
        if app := self._app():
            return app.run(self._report, command, self._options, *arguments)
        return COMMANDS[command](self._open().work(self._report), *arguments)

    def import_file(
        self,
        path: File,
        *,
        columns: Mapping[str, str] | None = None,
        choices: Mapping[str, str] | None = None,
        skip_bad_rows: bool = False,
    ) -> transfer.Imported:
        """Add a file's questions and labels, creating the study if need be. `builtin:NAME` names one of ours."""
        if (name := str(path).removeprefix(built_in.PREFIX)) != str(path):
            built_in.labelled_rows(name)  # A wrong name must not leave an empty study behind.
            if not self._app():
                self._open(create=True)
            return self._run("import built-in", name)
        how = dict(columns or {}), dict(choices or {}), skip_bad_rows
        if self._app():
            return self._run("import", str(Path(path).resolve()), *how)
        reading = read_rows(Path(path), *how)  # Read first: a broken file must not leave an empty study behind.
        return transfer.import_reading(self._open(create=True).work(self._report), reading)

    def export(self, path: File, table: str = "labels") -> int:
        """Write a table in the format that the extension names, and return its number of rows."""
        return self._run("export", str(Path(path).resolve()), table)

    def write(self) -> Written:
        """Write responses for prompts with fewer than two."""
        return self._run("write")

    def discover(self, *, second_round: bool = False) -> FeatureSet:
        return self._run("discover", second_round)

    def score(self) -> Scoring:
        return self._run("score")

    def fit(self, method: Literal["bayesian", "paper"] | None = None) -> Fit:
        """Fit and save everybody's profile. A method given here becomes the study's."""
        return self._run("fit", method)

    def profile(self, name: str) -> Profile:
        return self._run("profile", name)

    def predict(self, path: File) -> list[Prediction]:
        """One prediction for each row of the file, in order. No label is stored."""
        return self._run("predict", str(Path(path).resolve()))

    def evaluate(self) -> Evaluation:
        return self._run("evaluate")

    def tune(self, name: str, preset: str | None = None) -> Tuning:
        return self.tune_many([name], preset)[0]

    def tune_many(self, names: Sequence[str], preset: str | None = None) -> list[Tuning]:
        """Faster than one by one: people share their first round's samples, and a cluster tunes several at once."""
        return self._run("tune", list(names), preset)

    def generate(self, name: str, prompt: str | Sequence[Mapping[str, str]], route: str | None = None) -> Answer:
        """The person's answer to a text, or to a list of {"role", "content"} messages."""
        turns = ask(prompt) if isinstance(prompt, str) else tuple(Message(m["role"], m["content"]) for m in prompt)
        if not turns:
            raise StudioError("The prompt has no messages. Give a text, or at least one message.")
        return self._run("generate", name, turns, route)

    def download(self, name: str, path: File) -> None:
        """Write the person's adapter, model card and profile as a new folder, or as a zip file if it is so named."""
        self._run("download", name, str(Path(path).resolve()))

    def key(self, *, renew: bool = False) -> str:
        """The key that `/v1` takes. Renewing it shuts out whoever holds the old one."""
        return self._run("key", renew)

    def benchmark(
        self,
        *,
        preset: str | None = None,
        methods: Sequence[str] = (),
        labels: Sequence[int] = (),
        splits: int | None = None,
        people: Sequence[str] = (),
        judge: File | None = None,
        personas: File | None = None,
        out: File | None = None,
    ) -> Results:
        """Compare methods, redoing nothing that an earlier run finished. Files are written to the folder `out`."""
        from annotation.pages.report import write_benchmark  # Plotly loads only for those who draw.

        try:  # Before the hours of work, not after.
            described = built_in.parse_personas(Path(personas).read_bytes()) if personas else {}
            if out and (self._folder / DATABASE).exists():
                Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StudioError(f"Could not use {error.filename}: {error.strerror}.") from None
        request = Request(preset, tuple(methods), tuple(labels), splits, tuple(people), model_name(judge), described)
        results = self._run("benchmark", request)
        if out:
            write_benchmark(results, Path(out))
        return results

    def backup(self, path: File) -> backups.Contents:
        """Write the whole study, adapters included, as a new zip file. The app may be running."""
        return self._run("backup", str(Path(path).resolve()))

    def restore(self, path: File) -> backups.Contents:
        """Make this study, whose folder must be new or empty, from a backup."""
        return backups.restore(Path(path), self._folder)

    def doctor(self) -> list[Finding]:
        """The state of the device, the models, the disk and the study."""
        try:
            return self._run("doctor")
        except StudioError as error:
            about_study = Finding("study", "problem" if (self._folder / DATABASE).exists() else "note", str(error))
        with tempfile.TemporaryDirectory() as scratch, closing(Workspace(Path(scratch), self._options, True)) as space:
            return [*about_machine(space.work(self._report), self._folder.resolve()), about_study]

    def report(self, path: File) -> None:
        """Write the study as one HTML file that needs nothing else."""
        from annotation.pages.report import write_report  # Plotly loads only for those who draw.

        write_report(self._run("report"), Path(path))
