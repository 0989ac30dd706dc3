"""What a command or a notebook can ask of a study.

Each command takes the workspace and the caller's model client, and then plain data, and returns
plain data. So it runs the same in the caller's process and inside a running app.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from annotation.answering import adapters, answers, model_card, rewards, style_models, styles
from annotation.answering.checkpoints import Checkpoints, Request
from annotation.answering.writing import Answer
from annotation.benchmark import running
from annotation.benchmark.results import Results
from annotation.learning import (
    candidates,
    column_features,
    evaluating,
    feature_ends,
    feature_sets,
    findings,
    methods,
    profiles,
    steps,
)
from annotation.learning.feature_sets import Wording
from annotation.learning.second_round import discover_again
from annotation.operations import doctor, exporting, importing, mending, report
from annotation.runtime.client import ModelClient
from annotation.runtime.jobs import Running
from annotation.runtime.worker import Priority
from annotation.workspace import Workspace
from fast_core.data import Notice, Prompt, Report, Response
from fast_core.errors import StudioError
from fast_core.tuning.presets import DEFAULT_PRESET
from fast_core.tuning.ranking import RewardModel
from storage import backups, features, people, undoing
from storage import profiles as stored
from storage.features import FeatureSet
from storage.files import Reading, read_rows, read_together
from storage.people import Person

Function = TypeVar("Function", bound=Callable[..., object])
BY_NAME: dict[str, Callable[..., object]] = {}  # All that the app will run for another process.
log = logging.getLogger(__name__)


def command(function: Function) -> Function:
    BY_NAME[function.__name__] = function
    return function


@dataclass(frozen=True)
class FileToImport:
    paths: list[str]  # Files or folders.
    columns: dict[str, str]
    choices: dict[str, str]
    skip_bad_rows: bool
    encoding: str | None

    @property
    def source(self) -> str:
        """What to call the import. Folders are left out, as a study may be passed on."""
        names = ", ".join(Path(path).resolve().name for path in self.paths)
        return names.encode(errors="replace").decode()

    def read(self) -> Reading:
        read_file = partial(
            read_rows,
            columns=self.columns,
            choices=self.choices,
            skip_bad=self.skip_bad_rows,
            encoding=self.encoding,
        )
        reading = read_together([Path(path) for path in self.paths], read_file)
        feature_ends.check_imported(reading.features)
        return reading


@dataclass(frozen=True)
class Scoring:
    responses: int
    features: int
    feature_set: int
    cut: int  # Responses that were too long for a model to read whole. They are stored whole.
    scored_by: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Fit:
    people: int
    labels: int
    method: str
    scoring: Scoring


@dataclass(frozen=True)
class Written:
    prompts: int
    model: str


def import_reading(
    space: Workspace, client: ModelClient, reading: Reading, source: str
) -> importing.Imported:
    method = methods.beside((), client.options, space.study.settings.seed)
    imported = importing.import_reading(space.study, space.queues.trails, reading, source, method)
    space.prepare_ahead(client)
    return imported


@command
def import_file(space: Workspace, client: ModelClient, file: FileToImport) -> importing.Imported:
    with importing.collector_paused():
        return import_reading(space, client, file.read(), file.source)


@command
def import_built_in(space: Workspace, client: ModelClient, name: str) -> importing.Imported:
    imported = importing.import_built_in(space.study, space.queues.trails, name)
    space.prepare_ahead(client)
    return imported


@command
def export(
    space: Workspace, client: ModelClient, path: str, table: str, replace: bool = False
) -> int:
    analyse = partial(space.analyse, client)
    return exporting.export(space.study, client, analyse, Path(path), table, replace)


@command
def records(space: Workspace, client: ModelClient, table: str) -> list[exporting.Record]:
    return exporting.records(space.study, client, lambda: space.analyse(client), table)


@command
def imports(space: Workspace, client: ModelClient) -> list[undoing.PastImport]:
    return undoing.imports(space.study)


@command
def undo_import(
    space: Workspace, client: ModelClient, number: int, preview: bool
) -> undoing.Removal:
    if preview:
        return undoing.preview(space.study, number)
    removal = mending.undo_import(
        space.study, space.caches, space.jobs, space.queues.trails, number
    )
    if space.caches.ahead_of_need:  # A served study is never empty.
        importing.add_everyday(space.study, space.queues.trails)
    space.prepare_ahead(client)
    return removal


@command
def find_question(space: Workspace, client: ModelClient, words: str) -> mending.StoredQuestion:
    return mending.find(space.study, words)


@command
def edit_question(
    space: Workspace, client: ModelClient, key: int | None, place: int, text: str
) -> mending.StoredQuestion:
    edited = mending.edit(space.study, key, place, text)
    space.prepare_ahead(client)
    return edited


@command
def retire_question(
    space: Workspace, client: ModelClient, key: int | None, retired: bool
) -> mending.StoredQuestion:
    question = mending.set_retired(space.study, key, retired)
    space.prepare_ahead(client)
    return question


@command
def write(space: Workspace, client: ModelClient) -> Written:
    with space.caches.preparing(client.report):
        count = candidates.write_missing(space.study, client, fewer_than=2)
    space.prepare_ahead(client)
    return Written(count, client.model_and_device if count else "")


@command
def discover(space: Workspace, client: ModelClient, second_round: bool) -> FeatureSet:
    if second_round:
        feature_set = discover_again(space.study, client, space.analyse(client))
    else:
        feature_set = steps.discover(space.study, space.caches, client)
    space.prepare_ahead(client)
    return feature_set


@command
def current_features(space: Workspace, client: ModelClient) -> FeatureSet:
    return steps.current_features(space.study, space.caches, client)


@command
def feature_history(space: Workspace, client: ModelClient) -> list[FeatureSet]:
    return [feature_set for feature_set in features.history(space.study) if feature_set.features]


@command
def add_feature(space: Workspace, client: ModelClient, wording: Wording) -> FeatureSet:
    current_features(space, client)
    feature_set = feature_sets.add(space.study, client, wording)
    space.prepare_ahead(client)
    return feature_set


@command
def add_column_features(space: Workspace, client: ModelClient, column: str) -> FeatureSet:
    feature_set = column_features.add(space.study, client, current_features(space, client), column)
    space.prepare_ahead(client)
    return feature_set


@command
def edit_feature(
    space: Workspace, client: ModelClient, name: str | None, changes: dict[str, Any]
) -> FeatureSet:
    """Change these fields of a feature's `Wording`, and keep the others."""
    current = current_features(space, client).features
    wording = replace(Wording.of(current[feature_sets.column_of(current, name)]), **changes)
    urgent = replace(client, priority=Priority.TYPED)
    feature_set = feature_sets.edit(space.study, urgent, name, wording)
    space.prepare_ahead(client)
    return feature_set


@command
def drop_feature(
    space: Workspace, client: ModelClient, name: str | None, restore: bool
) -> FeatureSet:
    current_features(space, client)
    change = feature_sets.bring_back if restore else feature_sets.drop
    feature_set = change(space.study, name)
    space.prepare_ahead(client)
    return feature_set


@command
def undo_features(space: Workspace, client: ModelClient, to: int | None) -> FeatureSet:
    study = space.study
    feature_set = feature_sets.undo(study) if to is None else feature_sets.go_back(study, to)
    space.prepare_ahead(client)
    return feature_set


@command
def score(space: Workspace, client: ModelClient) -> Scoring:
    scored = steps.score(space.study, space.caches, client)
    return Scoring(
        responses=len(scored.scores),
        features=len(scored.features),
        feature_set=scored.feature_set.version,
        cut=scored.cut,
        scored_by=scored.scored_by,
        notes=(*scored.feature_set.notes, *scored.unrated_notes),
    )


@command
def fit(space: Workspace, client: ModelClient, method: str | None) -> Fit:
    scoring = score(space, client)
    if method:
        space.study.change_settings(fit=method)
    analysis = space.analyse(client)
    fits = [profiles.as_analysed(analysis, person_id) for person_id in analysis.rows]
    stored.save(space.study, [profiles.snapshot(analysis, fitted) for fitted in fits])
    return Fit(len(fits), len(analysis.choices), analysis.method, scoring)


def _with_labels(space: Workspace, name: str) -> Person:
    """Find a person, and refuse one with no labels before any slow step is run for them."""
    person = space.study.person_named(name)
    profiles.require_labels(space.study, person)
    return person


@command
def profile(space: Workspace, client: ModelClient, name: str) -> profiles.Profile:
    person = _with_labels(space, name)
    return profiles.profile(space.study, space.analyse(client), person)


@command
def predict(
    space: Workspace, client: ModelClient, path: str, encoding: str | None, columns: dict[str, str]
) -> list[evaluating.Prediction]:
    without_labels = {"choice": "", "chosen_index": "", "status": ""}
    rows = read_rows(Path(path), columns | without_labels, skip_bad=None, encoding=encoding).rows
    named = evaluating.annotators_of(space.study, rows)
    return evaluating.predict(space.study, client, space.analyse(client), rows, named)


@command
def evaluate(space: Workspace, client: ModelClient) -> evaluating.Evaluation:
    return evaluating.evaluate(space.study, client, space.analyse(client))


@command
def population(space: Workspace, client: ModelClient) -> findings.Findings:
    return findings.find(space.study, space.analyse(client), client.report)


def start_tuning(
    space: Workspace, client: ModelClient, person: Person, preset: str | None
) -> Running[adapters.Tuning]:
    study = space.study
    request = Request(preset=preset or DEFAULT_PRESET, model=client.options.model)
    adapters.check_tunable(study, person, request.preset)

    def work(job_report: Report) -> adapters.Tuning:
        job_client = client.for_job(job_report, Priority.TUNING)
        return adapters.tune(study, job_client, space.analyse(job_client), person, request.preset)

    saved = Checkpoints(study, person.id)
    with study.person_locks[person.id]:
        study.person(person.id)  # They may have been erased meanwhile.
        if space.jobs.active(person.id):
            raise StudioError(
                "A tuning job is already under way for this person. Wait for it, or cancel it."
            )
        saved.save_request(request)
        return space.jobs.submit("tune", work, person.id, discard=saved.discard)


def resume_tuning(space: Workspace) -> list[Running[adapters.Tuning]]:
    """Start again the tuning jobs that were interrupted."""
    resumed = []
    for person in people.annotators(space.study):
        if request := Checkpoints(space.study, person.id).request():
            options = replace(space.options, model=request.model or space.options.model)
            client = replace(space.client(), options=options)
            try:
                resumed.append(start_tuning(space, client, person, request.preset))
            except StudioError:  # It must not keep the app from starting.
                log.warning("Could not resume tuning for person %d.", person.id)
    return resumed


def _say_what_is_trained(client: ModelClient) -> None:
    local = client.without_server
    if model := local.other_tuned_model:
        client.report(
            Notice(
                f"{local.model} cannot be trained here, so this trains {model}. Its adapters "
                "answer only by the adapter route, and can be downloaded."
            )
        )


@command
def tune(
    space: Workspace, client: ModelClient, names: Sequence[str], preset: str | None
) -> list[adapters.Tuning]:
    everybody = [_with_labels(space, name) for name in names]
    _say_what_is_trained(client)
    jobs: dict[Person, Running[adapters.Tuning]] = {}
    try:
        for person in dict.fromkeys(everybody):
            jobs[person] = start_tuning(space, client, person, preset)
        return [jobs[person].follow(client.report) for person in everybody]
    finally:
        for job in jobs.values():  # After a failure or Ctrl+C, nobody waits for the rest.
            job.cancelled = True


@command
def teach(space: Workspace, client: ModelClient) -> style_models.Taught:
    scored = steps.score(space.study, space.caches, client)
    style_model = style_models.require(space.study, scored, client.tuned_model)
    _say_what_is_trained(client)
    return style_models.teach(space.study, replace(client, priority=Priority.TUNING), style_model)


@command
def prompt(space: Workspace, client: ModelClient, name: str, examples: bool) -> str:
    person = _with_labels(space, name)
    analysis = space.analyse(client)
    taste = styles.require_taste(space.study, analysis, person)
    return styles.portable_prompt(analysis.scored, taste, examples)


@command
def reward(space: Workspace, client: ModelClient, name: str) -> rewards.Snapshot:
    person = _with_labels(space, name)
    return rewards.snapshot(space.study, client, space.analyse(client), person)


@command
def rate(
    space: Workspace, client: ModelClient, reward: RewardModel, responses: Sequence[Response]
) -> rewards.Ratings:
    return rewards.rate(client, reward, responses)


@command
def generate(
    space: Workspace, client: ModelClient, name: str, prompt: Prompt, route: str | None
) -> Answer:
    person = _with_labels(space, name)
    urgent = replace(client, priority=Priority.TYPED, person=person.id)
    [answer] = answers.write(space.study, urgent, space.analyse(urgent), person, prompt, route)
    return answer


@command
def download(
    space: Workspace, client: ModelClient, name: str, path: str, merged: bool = False
) -> None:
    person = space.study.person_named(name)
    model_card.write(space.study, client, lambda: space.analyse(client), person, Path(path), merged)


@command
def key(space: Workspace, client: ModelClient, renew: bool) -> str:
    return people.chat_key(space.study, renew)


@command
def benchmark(space: Workspace, client: ModelClient, request: running.Request) -> Results:
    return running.run(space.study, space.caches, client, request)


@command
def gather_report(space: Workspace, client: ModelClient) -> report.StudyReport:
    return report.gather(space.study, client, space.analyse(client))


@command
def back_up(space: Workspace, client: ModelClient, path: str) -> backups.Contents:
    return backups.back_up(space.study, Path(path))


@command
def examine(space: Workspace, client: ModelClient, speed: bool = False) -> list[doctor.Finding]:
    findings = doctor.examine(space.study, space.jobs, client)
    return findings + doctor.about_speed(client) if speed else findings
