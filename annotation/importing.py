"""Add rows to an open study, and say what that did."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from annotation.learning import built_in, feature_sets, methods
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from fast_core.data import Row
from fast_core.features import Feature
from fast_core.scoring.scorers import MODEL_SCORERS
from fast_core.text import counted
from storage import importing, people
from storage.files import Reading, read_rows, read_together
from storage.files.columns import listed
from storage.importing import Added
from storage.people import Origin
from storage.questions import BUILT_IN

SKIPPED_SHOWN = 10
# By the count in `Added` that each reports: the words for one, for several, and the rest.
_NOTES = {
    "known": (
        "labelled row was",
        "labelled rows were",
        "already in the study, and changed nothing.",
    ),
    "replaced": (
        "label replaces",
        "labels replace",
        "another that the same person had on the same responses.",
    ),
    "repeats": (
        "label is",
        "labels are",
        "on a pair that the same person labelled again; the later one counts.",
    ),
    "withdrawn": ("label was", "labels were", "taken back, as the file now says withdrawn."),
    "outdated": ("label was", "labels were", "changed in the app since, and that stands."),
    "excluded": ("person is", "people are", "marked `excluded`, and left out of analyses."),
    "retired": ("question was", "questions were", "retired, as `question_retired` says."),
}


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
        feature_sets.check_imported(reading.features)
        return reading


@dataclass(frozen=True)
class Imported:
    added: Added
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        added = self.added
        rows = (
            f"Added {counted(added.questions, 'question')}, "
            f"{counted(added.responses, 'response')}, "
            f"{counted(added.people, 'person', 'people')} and {counted(added.labels, 'label')}."
        )
        if added.ratings or added.statements:
            rows += (
                f" Also added {counted(added.ratings, 'rating')} "
                f"and {counted(added.statements, 'statement')}."
            )
        if not added.features:
            return rows
        features = f"The study now has the file's {counted(added.features, 'feature')}."
        return f"{rows} {features}" if added.responses or added.labels else features


@contextmanager
def collector_paused() -> Iterator[None]:
    """A file's rows are in no cycle, and walking them again and again takes a fifth of the time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def add_rows(
    space: Workspace,
    rows: Sequence[Row],
    author: str | None = None,
    origin: Origin = "imported",
    *,
    source: str | None = None,
    features: Sequence[Feature] = (),
) -> Added:
    study = space.study
    with study.importing, study.editing_features:
        added = importing.add_rows(study, rows, author, origin, source=source, feature_set=features)
        if added.changes_questions:
            study.reload_questionnaire()
        space.queues.histories.forget()
        study.mark_changed()
    return added


def add_everyday(space: Workspace) -> None:
    """Give a study with no questions the built-in ones."""
    if not space.study.questionnaire.prompts:
        add_rows(space, built_in.unlabelled_rows("everyday"), BUILT_IN)


def offers_choice(study: LiveStudy) -> bool:
    """Whether the first to join may choose the questionnaire. Nothing rests on it yet."""
    is_built_in = set(study.questionnaire.authors) == {BUILT_IN}
    is_untouched = is_built_in and study.settings.open and not study.settings.plain
    return is_untouched and not people.annotators(study)


def choose_adventure(space: Workspace) -> None:
    """Import it with no labels, if the choice is still open."""
    if offers_choice(space.study):
        rows = built_in.unlabelled_rows("adventure")
        add_rows(space, rows, built_in.author("adventure"), source="the adventure questionnaire")
        space.prepare_ahead(space.client())


def import_built_in(space: Workspace, rows: Sequence[Row], name: str) -> Imported:
    """Add one of the built-in questionnaires that come with labels."""
    added = add_rows(space, rows, built_in.author(name), source=built_in.PREFIX + name)
    return Imported(added, ("Its texts are model-written, and its labels model-labelled.",))


def _says_how_to_score(feature: Feature) -> bool:
    """Whether it names its model, or a scorer that takes none."""
    takes_none = feature.by_classifier and not MODEL_SCORERS[feature.scorer].model
    return bool(feature.model) or feature.scorer == "measured" or takes_none


def import_reading(space: Workspace, reading: Reading, source: str, options: Options) -> Imported:
    """Add what was read from a file. The options choose a scorer for features that name none."""
    study = space.study
    method = methods.beside((), options, study.settings.seed)
    was_built_in = set(study.questionnaire.authors) == {BUILT_IN}
    features = [
        feature if _says_how_to_score(feature) else method.assign(feature)
        for feature in reading.features
    ]
    added = add_rows(space, reading.rows, source=source, features=features)
    if added.private:  # Feedback is scored on a questionnaire's features.
        add_everyday(space)
    questionnaire = study.questionnaire
    response_counts = [len(questionnaire.members[place]) for place in questionnaire.in_study]

    notes = [
        f"{counted(count, one, many)} {rest}"
        for name, (one, many, rest) in _NOTES.items()
        if (count := vars(added)[name])
    ]
    if added.erased:
        notes.append(
            f"The rows of {listed(added.erased)} were left out, as they were erased from this "
            "study. If the file means somebody else, give them another name in it."
        )
    if added.renamed:
        notes.append(
            f"The study already has somebody called {listed([*added.renamed])}, so the file's "
            f"labels went to {listed([*added.renamed.values()])}. To correct labels given in the "
            "app, undo this, and change their choices in an export that keeps its `labelled_at` "
            "column."
        )
    if bare := response_counts.count(0):
        notes.append(
            f"{counted(bare, 'prompt has', 'prompts have')} no responses. "
            "The model writes them when the study is next served or scored."
        )
    if single := response_counts.count(1):
        notes.append(
            f"{counted(single, 'prompt has', 'prompts have')} one response and so nothing to "
            "compare; `fast-studio write` adds more."
        )
    notes += reading.remarks
    if reading.skipped:
        notes.append(f"{counted(len(reading.skipped), 'bad row was', 'bad rows were')} left out.")
        notes += reading.skipped[:SKIPPED_SHOWN]
    if was_built_in and added.questions:
        notes.append(
            "Your questions now take the place of the built-in ones. Labels on those are kept."
        )
    if added.number:
        notes.append(f"This is import {added.number}, which can be undone.")
    if reading.encoding:
        notes.append(f"The file's encoding was read as {reading.encoding}.")
    return Imported(added, tuple(notes))
