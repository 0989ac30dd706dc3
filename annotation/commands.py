"""What a command or a notebook can ask of a study. Arguments and results are plain data, so each of
these runs the same in the caller's process and inside a running app."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from annotation.answering import adapters, answers, model_card
from annotation.benchmark import running
from annotation.labelling import people
from annotation.learning import candidates, evaluating, feature_sets, profiles, steps
from annotation.operations import background, doctor, transfer
from annotation.operations.report import gather
from annotation.workspace import Work
from fast_core.data import Prompt
from storage import backups
from storage import profiles as stored
from storage.features import FeatureSet
from storage.files import read_rows
from storage.people import chat_key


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


def import_file(work: Work, path: str, columns: dict, choices: dict, skip_bad: bool) -> transfer.Imported:
    return transfer.import_reading(work, read_rows(Path(path), columns, choices, skip_bad))


def export(work: Work, path: str, table: str) -> int:
    return transfer.export(work, Path(path), table)


def write(work: Work) -> Written:
    with work.preparing():
        count = candidates.write_missing(work, fewer_than=2)
    background.prepare(work)
    return Written(count, f"{work.model} on {work.device_of(work.model)}" if count else "")


def discover(work: Work, second_round: bool) -> FeatureSet:
    found = feature_sets.discover_again(work) if second_round else steps.discover(work)
    background.prepare(work)
    return found


def score(work: Work) -> Scoring:
    scored = steps.score(work)
    feature_set = scored.feature_set
    return Scoring(
        len(scored.scores), len(scored.features), feature_set.version, scored.cut, scored.scored_by, feature_set.notes
    )


def fit(work: Work, method: str | None) -> Fit:
    space, scoring = work.space, score(work)
    if method:
        space.change_settings(fit=method)
    analysis = steps.analyse(work)
    fitted = [profiles.snapshot(analysis, i, analysis.own(i), belief) for i, belief in analysis.beliefs.items()]
    stored.save(space.study, fitted)
    return Fit(len(fitted), len(analysis.choices), analysis.method, scoring)


def profile(work: Work, name: str) -> profiles.Profile:
    person = people.find(work.space, name)
    profiles.require_labels(work.space, person)
    return profiles.profile(work.space, steps.analyse(work), person)


def predict(work: Work, path: str) -> list[evaluating.Prediction]:
    return evaluating.predict(work, read_rows(Path(path), {"choice": "", "chosen_index": ""}).rows)


def tune(work: Work, names: list[str], preset: str | None) -> list[adapters.Tuning]:
    everybody, started = [people.find(work.space, name) for name in names], {}
    for person in everybody:
        profiles.require_labels(work.space, person)
    try:
        for person in dict.fromkeys(everybody):
            started[person] = adapters.start(work, person, preset)
        return [started[person].follow(work.report) for person in everybody]
    finally:
        for job in started.values():  # After a failure or Ctrl+C, nobody waits for the rest.
            job.cancelled = True


def generate(work: Work, name: str, prompt: Prompt, route: str | None) -> answers.Answer:
    person = people.find(work.space, name)
    profiles.require_labels(work.space, person)
    return answers.write(work, steps.analyse(work), person, prompt, route)[0]


def download(work: Work, name: str, path: str) -> None:
    model_card.write(work.space, people.find(work.space, name), Path(path))


COMMANDS: dict[str, Callable[..., Any]] = {
    "import": import_file,
    "import built-in": transfer.import_built_in,
    "export": export,
    "write": write,
    "discover": discover,
    "score": score,
    "fit": fit,
    "profile": profile,
    "predict": predict,
    "evaluate": evaluating.evaluate,
    "tune": tune,
    "generate": generate,
    "download": download,
    "key": lambda work, renew: chat_key(work.space.study, renew),
    "benchmark": running.run,
    "report": gather,
    "backup": lambda work, path: backups.back_up(work.space.study, Path(path)),
    "doctor": doctor.examine,
}
