"""The Python API, which the command line is built on.

It opens the study itself when the app is down, and goes through the app when it is up.
"""

import copy
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Literal, ParamSpec, Self, TypeVar

from annotation import commands, notebook
from annotation.answering.adapters import Tuning
from annotation.answering.rewards import GuardedReward, Ratings
from annotation.answering.style_models import Taught
from annotation.answering.writing import Answer
from annotation.benchmark.results import Results
from annotation.benchmark.running import Request
from annotation.commands import FileToImport, Fit, Scoring, Written
from annotation.learning import built_in
from annotation.learning.evaluating import Evaluation, Prediction
from annotation.learning.feature_sets import Wording
from annotation.learning.findings import Findings
from annotation.learning.profiles import Profile
from annotation.notebook import Rows
from annotation.operations import exporting
from annotation.operations.doctor import Finding, about_machine, about_speed
from annotation.operations.importing import Imported, collector_paused
from annotation.operations.mending import StoredQuestion
from annotation.runtime import remote
from annotation.runtime.client import ModelClient, ModelHost
from annotation.runtime.options import File, Options, model_name
from annotation.workspace import Workspace
from fast_core.data import Message, Report, Response, ask, silent
from fast_core.errors import StudioError
from fast_core.evaluation.comparison.personas import Persona
from storage import backups
from storage.database import DATABASE
from storage.features import FeatureSet
from storage.files import Reading
from storage.read_only import writable_copy
from storage.scratch import AlreadyExists, Scratch
from storage.study import check_not_a_studys, is_read_only
from storage.undoing import PastImport, Removal

if TYPE_CHECKING:
    import pandas as pd

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _absolute(path: File) -> str:
    """Make a path mean the same to an app that runs in another folder."""
    return str(Path(path).resolve())


def _destination(path: File) -> str:
    check_not_a_studys(Path(path))
    return _absolute(path)


def _replaceable(path: File, replace: bool) -> str:
    """Refuse an existing file before the work of making another, unless it is to be replaced."""
    destination = _destination(path)
    if os.access(destination, os.F_OK) and not replace:
        raise AlreadyExists(Path(path), "Choose another name, or give --replace (replace=True).")
    return destination


def _personas(given: File | Mapping[str, Mapping]) -> dict[str, Persona]:
    text = json.dumps(dict(given)) if isinstance(given, Mapping) else Path(given).read_bytes()
    return built_in.parse_personas(text)


def _examples(texts: Sequence[str]) -> tuple[str, ...]:
    listed = [texts] if isinstance(texts, str) else texts
    return tuple(text for text in listed if text.strip())


class Studio:
    """One study. A method runs any earlier step that is missing; bad input is a `StudioError`."""

    def __init__(
        self,
        study: File = "study",
        *,
        model: File | None = None,
        embedder: File | None = None,
        scorer: Literal["embedding", "entailment", "judge"] | None = None,
        discovery: Literal["catalogue", "model"] | None = None,
        server: str | None = None,
        server_model: str | None = None,
        ray: str | None = None,
        progress: Report = silent,
    ) -> None:
        self._folder = Path(study)
        self._options = Options.from_flags(
            model=model,
            embedder=embedder,
            scorer=scorer,
            discovery=discovery,
            server=server,
            server_model=server_model,
            ray=ray,
        )
        self._report = progress
        self._space: Workspace | None = None
        self._times_closed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the study and the models. Its reward functions stop working."""
        self._times_closed += 1
        if self._space:
            self._space.close()
            self._space = None

    def _app(self) -> remote.App | None:
        return None if self._space else remote.running_app(self._folder)

    def _open(self, create: bool = False) -> Workspace:
        if self._space is None:
            self._space = Workspace(self._folder, self._options, create)
        return self._space

    def _run(
        self,
        command: Callable[Concatenate[Workspace, ModelClient, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        if app := self._app():
            call = remote.CommandCall[Result](command.__name__, self._options, arguments, keywords)
            return app.run(call, self._report)
        space = self._open()
        return command(space, space.client(self._report), *arguments, **keywords)

    @contextmanager
    def _or_copy(self, with_files: bool = False) -> Iterator[Self]:
        """This, or if the study is read-only, a Studio on a copy that lasts as the block does."""
        if self._space or not is_read_only(self._folder):
            yield self
            return
        with writable_copy(self._folder, with_files) as folder, copy.copy(self) as studio:
            studio._folder = folder
            yield studio

    def import_file(
        self,
        path: File | Sequence[File] | Rows,
        *,
        columns: Mapping[str, str] | None = None,
        choices: Mapping[str, str] | None = None,
        skip_bad_rows: bool = False,
        encoding: str | None = None,
    ) -> Imported:
        """Add what a file, a folder, a list of them or a table holds. It may start the study.

        `builtin:NAME` names one of the built-in questionnaires.
        """
        with notebook.as_files(path) as paths:
            if len(paths) == 1 and paths[0].startswith(built_in.PREFIX):
                return self._import_built_in(paths[0].removeprefix(built_in.PREFIX))
            file = FileToImport(
                paths=paths,
                columns=dict(columns or {}),
                choices={str(value): meaning for value, meaning in (choices or {}).items()},
                skip_bad_rows=skip_bad_rows,
                encoding=encoding,
            )
            if self._app():
                file = replace(file, paths=[*map(_absolute, paths)])
                return self._run(commands.import_file, file)
            with collector_paused():
                return self._import_reading(file.read(), file.source)

    def _import_reading(self, reading: Reading, source: str) -> Imported:
        space = self._open(create=True)  # Only now, as a broken file must not leave a study behind.
        return commands.import_reading(space, space.client(self._report), reading, source)

    def _import_built_in(self, name: str) -> Imported:
        built_in.labelled_rows(name)  # A wrong name must not leave an empty study behind.
        if not self._app():
            self._open(create=True)
        return self._run(commands.import_built_in, name)

    def export(self, path: File, table: str = "labels", *, replace: bool = False) -> int:
        """Write a table in the format that the extension names, and return its number of rows."""
        destination = _replaceable(path, replace)
        with self._or_copy() as studio:
            return studio._run(commands.export, destination, table, replace)

    def table(self, name: str = "labels") -> "pd.DataFrame":
        """Any table that `export` writes, as a DataFrame."""
        with self._or_copy() as studio:
            records = studio._run(commands.records, name)
        return notebook.data_frame(records, exporting.fields_of(name))

    def imports(self) -> list[PastImport]:
        return self._run(commands.imports)

    def undo_import(self, number: int, *, preview: bool = False) -> Removal:
        """Remove what an import added, or with `preview`, only say what would go."""
        return self._run(commands.undo_import, number, preview)

    def edit_question(
        self, question: str | int, text: str, *, response: int | None = None
    ) -> StoredQuestion:
        """Reword a question's last message, or its response of that number, counted from 1.

        `question` is your id for it, or words that only its prompt has. Its labels stay with it.
        """
        found = self._run(commands.find_question, str(question))
        if response is not None and response < 1:
            raise StudioError("Responses are counted from 1.")
        place = len(found.prompt) - 1 + (response or 0)
        return self._run(commands.edit_question, found.key, place, text)

    def retire_question(self, question: str | int, *, restore: bool = False) -> StoredQuestion:
        """Stop asking a question and counting its labels, or with `restore`, start again."""
        found = self._run(commands.find_question, str(question))
        return self._run(commands.retire_question, found.key, not restore)

    def write(self) -> Written:
        """Write responses for prompts with fewer than two."""
        return self._run(commands.write)

    def discover(self, *, second_round: bool = False) -> FeatureSet:
        return self._run(commands.discover, second_round)

    def features(self) -> FeatureSet:
        return self._run(commands.current_features)

    def feature_history(self) -> list[FeatureSet]:
        """Every version of the features, oldest first."""
        return self._run(commands.feature_history)

    def add_feature(
        self,
        name: str,
        *,
        low: str,
        high: str,
        question: str = "",
        low_examples: Sequence[str] = (),
        high_examples: Sequence[str] = (),
    ) -> FeatureSet:
        """Add a feature in plain words. `low` and `high` complete "Make your answer ..."."""
        wording = Wording(
            name=name,
            question=question,
            low=low,
            high=high,
            low_examples=_examples(low_examples),
            high_examples=_examples(high_examples),
        )
        return self._run(commands.add_feature, wording)

    def add_column_features(self, column: str) -> FeatureSet:
        """Make features of an imported column that has a score or tags for each response."""
        return self._run(commands.add_column_features, column)

    def edit_feature(
        self,
        feature: str,
        *,
        name: str | None = None,
        low: str | None = None,
        high: str | None = None,
        question: str | None = None,
        low_examples: Sequence[str] | None = None,
        high_examples: Sequence[str] | None = None,
    ) -> FeatureSet:
        """Rename or reword a feature. What is not given stays as it is."""
        wording = {
            "name": name,
            "low": low,
            "high": high,
            "question": question,
            "low_examples": None if low_examples is None else _examples(low_examples),
            "high_examples": None if high_examples is None else _examples(high_examples),
        }
        changes = {field: value for field, value in wording.items() if value is not None}
        return self._run(commands.edit_feature, feature, changes)

    def drop_feature(self, feature: str, *, restore: bool = False) -> FeatureSet:
        """Stop using a feature, or with `restore`, bring back one that the study once had."""
        return self._run(commands.drop_feature, feature, restore)

    def undo_features(self, *, to: int | None = None) -> FeatureSet:
        """Undo the last change to the features, or go back `to` an earlier version."""
        return self._run(commands.undo_features, to)

    def score(self) -> Scoring:
        return self._run(commands.score)

    def fit(self, method: Literal["bayesian", "paper"] | None = None) -> Fit:
        """Fit and save everybody's profile. A method given here becomes the study's."""
        return self._run(commands.fit, method)

    def profile(self, name: str) -> Profile:
        return notebook.ShownProfile(**vars(self._run(commands.profile, name)))

    def predict(
        self,
        path: File | Rows,
        *,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> list[Prediction]:
        """One prediction for each row of the file or table, in order. No label is stored."""
        with notebook.as_files(path) as paths:
            if len(paths) > 1:
                raise StudioError("Predictions are made for one file at a time.")
            return self._run(commands.predict, _absolute(paths[0]), encoding, dict(columns or {}))

    def evaluate(self) -> Evaluation:
        return self._run(commands.evaluate)

    def population(self) -> Findings:
        """What people share and where they differ, and whether being personal is worth it."""
        return self._run(commands.population)

    def tune(self, name: str, preset: str | None = None) -> Tuning:
        """Refine the person's folded adapter, or with the "paper" preset, tune the base model."""
        return self.tune_many([name], preset)[0]

    def tune_many(self, names: Sequence[str], preset: str | None = None) -> list[Tuning]:
        """Tune several people, faster than one by one.

        A cluster tunes several at once, and runs from the base model share their first samples.
        """
        return self._run(commands.tune, list(names), preset)

    def teach(self) -> Taught:
        """Teach the study's style model, or finish teaching it."""
        return self._run(commands.teach)

    def prompt(self, name: str, *, examples: bool = False) -> str:
        """A system prompt with the person's taste, to give to any assistant."""
        return self._run(commands.prompt, name, examples)

    def reward(self, name: str) -> GuardedReward:
        """The person's reward as it stands now, as a function for a trainer such as TRL's."""
        snapshot = self._run(commands.reward, name)
        times_closed = self._times_closed

        def rate(responses: Sequence[Response]) -> Ratings:
            # Opening the study again would leave it locked, with nobody to close it.
            if self._times_closed != times_closed:
                raise StudioError(
                    "The Studio that made this reward has been closed. "
                    "Train inside its `with` block, or ask for the reward again."
                )
            return self._run(commands.rate, snapshot.reward, responses)

        return GuardedReward(snapshot, rate)

    def generate(
        self, name: str, prompt: str | Sequence[Mapping[str, str]], route: str | None = None
    ) -> Answer:
        """The person's answer to a text, or to a list of {"role", "content"} messages."""
        if isinstance(prompt, str):
            turns = ask(prompt)
        else:
            turns = tuple(Message(turn["role"], turn["content"]) for turn in prompt)
        if not turns:
            raise StudioError("The prompt has no messages. Give a text, or at least one message.")
        return self._run(commands.generate, name, turns, route)

    def download(self, name: str, path: File, *, merged: bool = False) -> None:
        """Write the person's best adapter, model card and profile as a new folder or zip file.

        With `merged`, it is a whole model with the adapter in it, and a Modelfile for Ollama.
        """
        self._run(commands.download, name, _destination(path), merged)

    def key(self, *, renew: bool = False) -> str:
        """The key that `/v1` takes. Renewing it shuts out whoever holds the old one."""
        return self._run(commands.key, renew)

    def benchmark(
        self,
        *,
        preset: str | None = None,
        methods: Sequence[str] = (),
        labels: Sequence[int] = (),
        splits: int | None = None,
        people: Sequence[str] = (),
        judge: File | None = None,
        personas: File | Mapping[str, Mapping] | None = None,
        out: File | None = None,
        replace: bool = False,
    ) -> Results:
        """Compare methods, redoing nothing that an earlier run finished. Files go into `out`."""
        from annotation.pages import report  # Plotly is slow to load.

        if out:
            for name in report.BENCHMARK_FILES:
                _replaceable(Path(out, name), replace)
        try:  # Before the hours of work, not after.
            described = _personas(personas or {})
            if out and (self._folder / DATABASE).exists():
                Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StudioError(f"Could not use {error.filename}: {error.strerror}.") from None
        request = Request(
            preset=preset,
            methods=tuple(methods),
            labels=tuple(labels),
            splits=splits,
            people=tuple(people),
            judge=model_name(judge),
            personas=described,
        )
        results = self._run(commands.benchmark, request)
        if out:
            for name, text in report.benchmark_files(results).items():
                with Scratch(self._folder).publishing(Path(out, name), replace) as draft:
                    draft.write_text(text, "utf-8")
        return results

    def backup(self, path: File) -> backups.Contents:
        """Write the whole study, adapters included, as a new zip file. The app may be running."""
        destination = _destination(path)
        with self._or_copy(with_files=True) as studio:
            return studio._run(commands.back_up, destination)

    def restore(self, path: File) -> backups.Contents:
        """Make this study, whose folder must be new or empty, from a backup."""
        return backups.restore(Path(path), self._folder)

    def doctor(self, *, speed: bool = False) -> list[Finding]:
        """The state of the device, the models, the disk and the study.

        With `speed`, the model is loaded and timed, which takes about a minute.
        """
        try:
            return self._run(commands.examine, speed)
        except StudioError as error:
            exists = (self._folder / DATABASE).exists()
            about_study = Finding("study", "problem" if exists else "note", str(error))
        with tempfile.TemporaryDirectory() as scratch:
            host = ModelHost(Path(scratch, "worker.log"), Path(scratch), self._options.ray)
            with closing(host):
                client = ModelClient(host, self._options, self._report)
                findings = [*about_machine(client, self._folder.resolve()), about_study]
                return findings + about_speed(client) if speed else findings

    def report(self, path: File, *, replace: bool = False) -> None:
        """Write the study as one HTML file that needs nothing else."""
        from annotation.pages.report import write_report  # Plotly is slow to load.

        destination = Path(_replaceable(path, replace))
        if Path(path).suffix.lower() not in ("", ".html", ".htm"):
            raise StudioError(f"A report is an HTML file. Call it {Path(path).stem}.html.")
        with self._or_copy() as studio:
            gathered = studio._run(commands.gather_report)
        with Scratch(self._folder).publishing(destination, replace) as draft:
            write_report(gathered, draft)
