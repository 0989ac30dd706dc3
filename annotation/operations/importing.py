"""Add rows to an open study, and say what that did."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from annotation.labelling.trails import Trails
from annotation.learning import built_in
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Row
from fast_core.discovery.first_round import Method
from fast_core.features import Feature
from storage import importing
from storage.files import Reading
from storage.files.columns import listed
from storage.importing import Added
from storage.people import Origin
from storage.questions import BUILT_IN

SKIPPED_SHOWN = 10
# By the count in `Added` that each reports.
_NOTES = {
    "known": "{:,} labelled rows were already in the study, and changed nothing.",
    "replaced": "{:,} labels replace another that the same person had on the same responses.",
    "repeats": (
        "{:,} labels are on a pair that the same person labelled again; the later one counts."
    ),
    "withdrawn": "{:,} labels were taken back, as their rows are now withdrawn.",
    "outdated": "{:,} labels were changed in the app since, and those changes stand.",
    "excluded": "{:,} people are marked `excluded`, and left out of analyses.",
    "retired": "{:,} questions were retired, as `question_retired` says.",
}


@dataclass(frozen=True)
class Imported:
    added: Added
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        added = self.added
        rows = (
            f"Added {added.questions:,} questions, {added.responses:,} responses, "
            f"{added.people:,} people and {added.labels:,} labels."
        )
        if not added.features:
            return rows
        features = f"The study now has the file's {added.features} features."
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
    study: LiveStudy,
    trails: Trails,
    rows: Sequence[Row],
    author: str | None = None,
    origin: Origin = "imported",
    *,
    source: str | None = None,
    features: Sequence[Feature] = (),
) -> Added:
    with study.importing, study.editing_features:
        added = importing.add_rows(study, rows, author, origin, source=source, feature_set=features)
        if added.changes_questions:
            study.reload_questionnaire()
        trails.forget()
        study.mark_changed()
    return added


def add_everyday(study: LiveStudy, trails: Trails) -> None:
    """Give a study with no questions the built-in ones."""
    if not study.questionnaire.prompts:
        add_rows(study, trails, built_in.unlabelled_rows("everyday"), BUILT_IN)


def add_adventure(study: LiveStudy, trails: Trails) -> None:
    rows = built_in.unlabelled_rows("adventure")
    add_rows(
        study, trails, rows, built_in.author("adventure"), source="the adventure questionnaire"
    )


def import_built_in(study: LiveStudy, trails: Trails, name: str) -> Imported:
    """Add one of the built-in questionnaires that come with labels."""
    rows = built_in.labelled_rows(name)
    added = add_rows(study, trails, rows, built_in.author(name), source=built_in.PREFIX + name)
    return Imported(added, ("Its texts are model-written, and its labels model-labelled.",))


def import_reading(
    study: LiveStudy, trails: Trails, reading: Reading, source: str, method: Method
) -> Imported:
    """Add what was read from a file. The method scores any feature that names no model."""
    was_built_in = set(study.questionnaire.authors) == {BUILT_IN}
    features = [
        feature if feature.model or feature.scorer == "measured" else method.assign(feature)
        for feature in reading.features
    ]
    added = add_rows(study, trails, reading.rows, source=source, features=features)
    questionnaire = study.questionnaire
    response_counts = [len(questionnaire.members[place]) for place in questionnaire.in_study]

    notes = [note.format(count) for name, note in _NOTES.items() if (count := vars(added)[name])]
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
            f"{bare:,} prompts have no responses. "
            "The model writes them when the study is next served or scored."
        )
    if single := response_counts.count(1):
        notes.append(
            f"{single:,} prompts have one response and so nothing to compare; "
            "`fast-studio write` adds more."
        )
    notes += reading.remarks
    if reading.skipped:
        notes.append(f"{len(reading.skipped):,} bad rows were left out.")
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
