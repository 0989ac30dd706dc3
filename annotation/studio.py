"""Every operation on a study, each defined once. This is the Python API.

The command line and the pages call these methods too. When a running app holds the study,
`operation` posts the call to it, and the app runs the same method by `run_posted`.
"""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast

from annotation import doctor, editing, exporting, importing, notebook, planning
from annotation.answering import model_card, rewards, style_models, tuning_jobs
from annotation.answering.adapters import Tuning
from annotation.answering.answers import Answerer
from annotation.answering.rewards import GuardedReward, Ratings
from annotation.answering.style_models import TrainedStyleModel
from annotation.answering.writing import Answer
from annotation.comparison import running
from annotation.comparison.results import Results
from annotation.comparison.running import Request
from annotation.doctor import Finding
from annotation.editing import StoredQuestion
from annotation.importing import FileToImport, Imported
from annotation.learning import (
    built_in,
    column_features,
    evaluating,
    feature_sets,
    missing_responses,
    profiles,
    steps,
)
from annotation.learning.analysis import Analysis
from annotation.learning.built_in import read_personas
from annotation.learning.evaluating import Evaluation, Findings, Prediction
from annotation.learning.feature_sets import Wording
from annotation.learning.missing_responses import Written
from annotation.learning.person_fit import Fitted, require_labels
from annotation.learning.profiles import Profile
from annotation.learning.second_round import discover_again
from annotation.learning.steps import Fit, Scoring
from annotation.notebook import Rows
from annotation.planning import Plan
from annotation.runtime import remote
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.options import File, Options, model_name
from annotation.runtime.remote import OperationCall
from annotation.runtime.worker import ModelClient, Priority
from annotation.workspace import Workspace
from fast_core.data import Message, Report, Response, ask, silent
from fast_core.errors import StudioError
from fast_core.evaluation import sample_size
from fast_core.features import Scorer
from fast_core.tuning.ranking import RewardModel
from storage import backups, features, people, undoing
from storage import profiles as saved_profiles
from storage.backups import writable_copy
from storage.database import DATABASE
from storage.features import FeatureSet
from storage.files import read_rows
from storage.people import Person
from storage.scratch import AlreadyExists, Scratch
from storage.study import check_not_a_studys, is_read_only
from storage.undoing import PastImport, Removal

if TYPE_CHECKING:
    import pandas as pd

Method = TypeVar("Method", bound=Callable[..., object])

_OPERATIONS: dict[str, Callable[..., object]] = {}  # All that the app runs for another process.


def operation(method: Method) -> Method:
    """Run a method here, or in the app that holds the study. It takes and gives plain data."""

    @wraps(method)
    def here_or_in_the_app(studio: "Studio", /, *arguments: Any, **keywords: Any) -> object:
        app = None if studio._opened else remote.running_app(studio._folder)
        if app is None:
            return method(studio, *arguments, **keywords)
        call = OperationCall(method.__name__, studio._options, str(Path.cwd()), arguments, keywords)
        return app.run(call, studio._report)

    _OPERATIONS[method.__name__] = method
    return cast(Method, here_or_in_the_app)


def run_posted(space: Workspace, call: OperationCall, progress: Report) -> object:
    studio = Studio.within(space, progress)
    studio._options = call.options.over(space.options)
    studio._working_folder = Path(call.working_folder)
    return _OPERATIONS[call.name](studio, *call.arguments, **call.keywords)


class Studio:
    """One study. A method runs any earlier step that is missing; bad input is a `StudioError`."""

    def __init__(
        self,
        study: File = "study",
        *,
        model: File | None = None,
        embedder: File | None = None,
        scorer: Scorer | None = None,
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
        self._working_folder = Path()
        self._opened: Workspace | None = None
        self._times_closed = 0

    @classmethod
    def within(cls, space: Workspace, progress: Report = silent) -> Self:
        """For the running app, which has the study open already and will close it."""
        studio = cls(space.study.folder, progress=progress)
        studio._opened, studio._options = space, space.options
        return studio

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the study and the models. Its reward functions stop working."""
        self._times_closed += 1
        if self._opened:
            self._opened.close()
            self._opened = None

    def _open(self, create: bool = False) -> Workspace:
        if self._opened is None:
            self._opened = Workspace(self._folder, self._options, create)
        return self._opened

    @contextmanager
    def _or_copy(self, with_files: bool = False) -> Iterator[Self]:
        """This, or if the study is read-only, a Studio on a copy that lasts as the block does."""
        if self._opened or not is_read_only(self._folder):
            yield self
            return
        with writable_copy(self._folder, with_files) as folder, copy.copy(self) as studio:
            studio._folder = folder
            yield studio

    @property
    def _study(self) -> LiveStudy:
        return self._open().study

    @property
    def _client(self) -> ModelClient:
        return replace(self._open().client(self._report), options=self._options)

    def _analysis(self) -> Analysis:
        return self._open().analyse(self._client)

    def _with_labels(self, name: str) -> Person:
        """Find a person, and refuse one with no labels before any slow step is run for them."""
        person = self._study.person_named(name)
        require_labels(self._study, person)
        return person

    def _fitted(self, name: str) -> Fitted:
        person = self._with_labels(name)
        return self._open().caught_up(self._client, person)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """After the block, a running app scores whatever is new, behind its pages."""
        yield
        self._open().prepare_ahead(self._client)

    def _destination(self, path: File, replace: bool) -> Path:
        """Refuse an existing file before any work is done, unless it is to be replaced."""
        destination = self._working_folder / path
        check_not_a_studys(destination)
        if os.access(destination, os.F_OK) and not replace:
            raise AlreadyExists(
                Path(path), "Choose another name, or give --replace (replace=True)."
            )
        return destination.resolve()

    # Data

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
        meanings = {str(value): meaning for value, meaning in (choices or {}).items()}
        with notebook.as_files(path) as paths:
            return self._import(
                FileToImport(paths, dict(columns or {}), meanings, skip_bad_rows, encoding)
            )

    @operation
    def _import(self, file: FileToImport) -> Imported:
        """The study is opened only after the reading, so that a bad file leaves none behind."""
        with importing.collector_paused(), self._changing():
            if len(file.paths) == 1 and file.paths[0].startswith(built_in.PREFIX):
                name = file.paths[0].removeprefix(built_in.PREFIX)
                rows = built_in.labelled_rows(name)
                return importing.import_built_in(self._open(create=True), rows, name)
            file = replace(file, paths=[str(self._working_folder / path) for path in file.paths])
            reading = file.read()
            return importing.import_reading(
                self._open(create=True), reading, file.source, self._options
            )

    @operation
    def export(self, path: File, table: str = "labels", *, replace: bool = False) -> int:
        """Write a table in the format that the extension names, and return its number of rows."""
        destination = self._destination(path, replace)
        with self._or_copy() as studio:
            return exporting.write(studio._open(), studio._client, table, destination, replace)

    def table(self, name: str = "labels") -> "pd.DataFrame":
        """Any table that `export` writes, as a DataFrame."""
        with self._or_copy() as studio:
            return notebook.data_frame(studio._records(name), exporting.fields_of(name))

    @operation
    def _records(self, table: str) -> list[exporting.Record]:
        return exporting.records(self._open(), self._client, table)

    @operation
    def imports(self) -> list[PastImport]:
        return undoing.imports(self._study)

    @operation
    def undo_import(self, number: int, *, preview: bool = False) -> Removal:
        """Remove what an import added, or with `preview`, only say what would go."""
        if preview:
            return undoing.preview(self._study, number)
        with self._changing():
            return editing.undo_import(self._open(), number)

    @operation
    def edit_question(
        self, question: str | int, text: str, *, response: int | None = None
    ) -> StoredQuestion:
        """Reword a question's last message, or its response of that number, counted from 1.

        `question` is your id for it, or words that only its prompt has. Its labels stay with it.
        """
        found = editing.find(self._study, str(question))
        if response is not None and response < 1:
            raise StudioError("Responses are counted from 1.")
        return editing.edit(self._open(), found.key, len(found.prompt) - 1 + (response or 0), text)

    @operation
    def retire_question(self, question: str | int, *, restore: bool = False) -> StoredQuestion:
        """Stop asking a question and counting its labels, or with `restore`, start again."""
        found = editing.find(self._study, str(question))
        return editing.set_retired(self._open(), found.key, not restore)

    @operation
    def write(self) -> Written:
        """Write responses for prompts with fewer than two."""
        client = self._client
        with self._changing(), self._open().caches.preparing(client.report):
            count = missing_responses.write_missing(self._study, client, fewer_than=2)
        return Written(count, client.model_and_device if count else "")

    # Step 1: features

    @operation
    def discover(self, *, second_round: bool = False) -> FeatureSet:
        with self._changing():
            if second_round:
                return discover_again(self._study, self._client, self._analysis())
            return steps.discover(self._study, self._open().caches, self._client)

    @operation
    def features(self) -> FeatureSet:
        return steps.current_features(self._study, self._open().caches, self._client)

    @operation
    def feature_history(self) -> list[FeatureSet]:
        """Every version of the features, oldest first."""
        return [version for version in features.history(self._study) if version.features]

    @operation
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
        wording = Wording(name, question, low, high)
        wording = wording.changed(low_examples=low_examples, high_examples=high_examples)
        self.features()
        with self._changing():
            return feature_sets.add(self._study, self._client, wording)

    @operation
    def add_column_features(self, column: str) -> FeatureSet:
        """Make features of an imported column that has a score or tags for each response."""
        with self._changing():
            return column_features.add(self._study, self._client, self.features(), column)

    @operation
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
        current = self.features().features
        wording = Wording.of(current[feature_sets.column_of(current, feature)]).changed(
            name=name,
            low=low,
            high=high,
            question=question,
            low_examples=low_examples,
            high_examples=high_examples,
        )
        urgent = replace(self._client, priority=Priority.TYPED)
        with self._changing():
            return feature_sets.edit(self._study, urgent, feature, wording)

    @operation
    def drop_feature(self, feature: str, *, restore: bool = False) -> FeatureSet:
        """Stop using a feature, or with `restore`, bring back one that the study once had."""
        self.features()
        with self._changing():
            if restore:
                return feature_sets.bring_back(self._study, feature)
            return feature_sets.drop(self._study, feature)

    @operation
    def undo_features(self, *, to: int | None = None) -> FeatureSet:
        """Undo the last change to the features, or go back `to` an earlier version."""
        with self._changing():
            if to is None:
                return feature_sets.undo(self._study)
            return feature_sets.go_back(self._study, to)

    # Steps 2 and 3: scores and profiles

    @operation
    def score(self) -> Scoring:
        return Scoring.of(steps.score(self._study, self._open().caches, self._client))

    @operation
    def fit(self, method: Literal["bayesian", "paper"] | None = None) -> Fit:
        """Fit and save everybody's profile. A method given here becomes the study's."""
        scoring = self.score()
        if method:
            self._study.change_settings(fit=method)
        analysis = self._analysis()
        fits = list(Fitted.each(self._study, self._client, analysis, analysis.people.values()))
        saved_profiles.save(self._study, [*map(profiles.snapshot, fits)])
        labels = sum(len(fitted.label_ids) for fitted in fits)
        return Fit(len(fits), labels, analysis.method, scoring)

    @operation
    def profile(self, name: str) -> Profile:
        return notebook.ShownProfile(**vars(profiles.profile(self._study, self._fitted(name))))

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
            return self._predict(paths[0], dict(columns or {}), encoding)

    @operation
    def _predict(
        self, path: str, columns: dict[str, str], encoding: str | None
    ) -> list[Prediction]:
        study = self._study
        columns = columns | {"choice": "", "chosen_index": "", "status": ""}
        rows = read_rows(
            self._working_folder / path, columns, skip_bad=None, encoding=encoding
        ).rows
        named = evaluating.annotators_of(study, rows)
        return evaluating.predict(study, self._client, self._analysis(), rows, named)

    @operation
    def evaluate(self) -> Evaluation:
        return evaluating.evaluate(self._study, self._client, self._analysis())

    @operation
    def population(self) -> Findings:
        """What people share and where they differ, and whether being personal is worth it."""
        return evaluating.findings_of(self._study, self._analysis(), self._client.report)

    @operation
    def plan(
        self,
        *,
        people: Sequence[int] = (),
        labels: Sequence[int] = (),
        effect: float = sample_size.EFFECT,
    ) -> Plan:
        """Simulate studies of these sizes on the study's own questions."""
        sizes = people or sample_size.PEOPLE, labels or sample_size.LABELS
        sample_size.check(*sizes, effect)
        scored = steps.score(self._study, self._open().caches, self._client)
        return planning.plan(scored, self._study.settings, *sizes, effect, self._report)

    # Step 4: answers and adapters

    def tune(self, name: str, preset: str | None = None) -> Tuning:
        """Refine the person's folded adapter, or with the "paper" preset, tune the base model."""
        return self.tune_many([name], preset)[0]

    @operation
    def tune_many(self, names: Sequence[str], preset: str | None = None) -> list[Tuning]:
        """Tune several people, faster than one by one.

        A cluster tunes several at once, and runs from the base model share their first samples.
        """
        everybody = [self._with_labels(name) for name in names]
        tuning_jobs.say_what_is_trained(self._client)
        return tuning_jobs.run(self._open(), self._client, everybody, preset)

    @operation
    def teach(self) -> TrainedStyleModel:
        """Train the study's style model, or finish training it."""
        client = self._client
        scored = steps.score(self._study, self._open().caches, client)
        style_model = style_models.require(self._study, scored, client.tuned_model)
        tuning_jobs.say_what_is_trained(client)
        return style_models.train(
            self._study, replace(client, priority=Priority.TUNING), style_model
        )

    @operation
    def prompt(self, name: str, *, examples: bool = False) -> str:
        """A system prompt with the person's taste, to give to any assistant."""
        fitted = self._fitted(name)
        if not fitted.statements:
            fitted.require_taste()
        return fitted.system_prompt(examples)

    def reward(self, name: str) -> GuardedReward:
        """The person's reward as it stands now, as a function for a trainer such as TRL's."""
        snapshot = self._reward(name)
        times_closed = self._times_closed

        def rate(responses: Sequence[Response]) -> Ratings:
            # Opening the study again would leave it locked, with nobody to close it.
            if self._times_closed != times_closed:
                raise StudioError(
                    "The Studio that made this reward has been closed. "
                    "Train inside its `with` block, or ask for the reward again."
                )
            return self._rate(snapshot.reward, responses)

        return GuardedReward(snapshot, rate)

    @operation
    def _reward(self, name: str) -> rewards.Snapshot:
        return rewards.snapshot(self._client, self._fitted(name).reward)

    @operation
    def _rate(self, reward: RewardModel, responses: Sequence[Response]) -> Ratings:
        return rewards.rate(self._client, reward, responses)

    @operation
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
        person = self._with_labels(name)
        urgent = replace(self._client, priority=Priority.TYPED, person=person.id)
        fitted = self._open().caught_up(urgent, person)
        return Answerer(self._study, urgent, fitted).write(turns, route)[0]

    @operation
    def download(self, name: str, path: File, *, merged: bool = False) -> None:
        """Write the person's best adapter, model card and profile as a new folder or zip file.

        With `merged`, it is a whole model with the adapter in it, and a Modelfile for Ollama.
        """
        destination = self._destination(path, replace=True)  # Its own refusal gives other advice.
        person = self._study.person_named(name)
        model_card.write(self._study, self._client, self._analysis, person, destination, merged)

    @operation
    def key(self, *, renew: bool = False) -> str:
        """The key that `/v1` takes. Renewing it shuts out whoever holds the old one."""
        return people.chat_key(self._study, renew)

    # The study as a whole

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
        from annotation import report  # Plotly is slow to load.

        if out:
            for name in report.BENCHMARK_FILES:
                self._destination(Path(out, name), replace)
        try:  # Before the hours of work, not after.
            described = read_personas(personas or {})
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
        results = self._benchmark(request)
        if out:
            for name, text in report.benchmark_files(results).items():
                with Scratch(self._folder).publishing(Path(out, name), replace) as draft:
                    draft.write_text(text, "utf-8")
        return results

    @operation
    def _benchmark(self, request: Request) -> Results:
        return running.run(self._open(), self._client, request)

    @operation
    def backup(self, path: File) -> backups.Contents:
        """Write the whole study, adapters included, as a new zip file. The app may be running."""
        destination = self._destination(path, replace=True)  # Its own refusal gives other advice.
        with self._or_copy(with_files=True) as studio:
            return backups.back_up(studio._study, destination)

    def restore(self, path: File) -> backups.Contents:
        """Make this study, whose folder must be new or empty, from a backup."""
        return backups.restore(Path(path), self._folder)

    @operation
    def doctor(self, *, speed: bool = False) -> list[Finding]:
        """The state of the device, the models, the disk and the study.

        With `speed`, the model is loaded and timed, which takes about a minute.
        """
        try:
            space = self._open()
        except StudioError as error:
            exists = (self._folder / DATABASE).exists()
            about_study = Finding("study", "problem" if exists else "note", str(error))
            found = doctor.without_a_study(self._folder, self._options, self._report, speed)
            return [*found, about_study]
        found = doctor.examine(space.study, space.jobs, self._client)
        return found + doctor.about_speed(self._client) if speed else found

    @operation
    def report(self, path: File, *, replace: bool = False) -> None:
        """Write the study as one HTML file that needs nothing else."""
        from annotation import report  # Plotly is slow to load.

        destination = self._destination(path, replace)
        if Path(path).suffix.lower() not in ("", ".html", ".htm"):
            raise StudioError(f"A report is an HTML file. Call it {Path(path).stem}.html.")
        with self._or_copy() as studio:
            gathered = report.gather(studio._study, studio._client, studio._analysis())
        with Scratch(self._folder).publishing(destination, replace) as draft:
            report.write_report(gathered, draft)

    @operation
    def kit(self, path: File) -> None:
        """Write a new folder with the methods, tables, figures and data for a paper."""
        from annotation.kit import folder  # Matplotlib is slow to load.

        destination = self._new_folder(path)
        with self._or_copy() as studio:
            analysis = studio._analysis()
            with Scratch(self._folder).publishing(destination) as draft:
                folder.make(studio._study, studio._client, analysis, draft)

    def remake(self, kit: File, path: File) -> list[str]:
        """Write a kit again from its own data, with no study, and name the files that differ."""
        from annotation.kit import folder  # Matplotlib is slow to load.

        with Scratch(self._folder).publishing(self._new_folder(path)) as draft:
            return folder.remake(Path(kit), draft, self._report)

    def _new_folder(self, path: File) -> Path:
        destination = self._destination(path, replace=True)
        if destination.is_file() or any(destination.glob("*")):
            raise AlreadyExists(Path(path))
        return destination
