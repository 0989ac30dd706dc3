"""The work that `kills` interrupts: for each kind, a study to start from, and what may be left."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from safetensors.numpy import save_file

from annotation import Studio, importing
from annotation.importing import FileToImport
from annotation.labelling import people
from annotation.labelling.queues import Vote
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from benchmarks import room
from benchmarks.instruments.studies import store_click
from fast_core.data import Progress
from fast_core.scoring.measured import MEASURED
from fast_core.tuning import style_model
from fast_core.tuning.presets import PRESETS
from storage import database, features, study
from storage import importing as stored
from storage.files import row_record, write_records

ROWS = 20_000
CLICKS = 10  # By each of the two people who label in the app.
ERASED = "Qzxwv"  # A name and a comment that nothing else in a study holds.
ADAPTER = "a" * 32
Begin = Callable[[], None]  # Says that the part to interrupt starts now.


@dataclass(frozen=True)
class Chore:
    source: Path  # It is copied for each try.
    work: Callable[[Path, Path, Begin], None]  # Takes the copy, and the folder of other inputs.
    labels_before: int
    labels_after: int


def _small_study(folder: Path) -> None:
    """Two people's clicks, and an adapter for one of them."""
    with closing(Workspace(folder, create=True)) as space:
        importing.add_everyday(space)
        features.save(space.study, MEASURED, [])
        for name in ("Ada", ERASED):
            person = people.join(space.study, name)
            for _ in range(CLICKS):
                card = space.queues.screen(person).card
                assert card
                shorter = card.responses.index(min(card.responses, key=len))
                store_click(
                    space.queues, person, Vote(card.presentation.id, 0, "pick", shorter, name)
                )
        adapter = space.study.adapter_folder(ADAPTER)
        adapter.mkdir(parents=True)
        save_file({ERASED: np.zeros(1)}, adapter / "adapter_model.safetensors")
        (adapter / "adapter_config.json").write_text("{}")
        row = "INSERT INTO adapters VALUES (?, ?, 1, [], '', '', '', 0, '{}', now())"
        space.study.write(row, [ADAPTER, person.id])


def _first_format(new: Path, old: Path) -> None:
    """Write a study's labels again, as the first format stored them."""
    with closing(study.Study(new)) as source:
        tables = ("people", "questions", "responses", "response_sets")
        contents = {table: source.table(f"FROM {table}") for table in tables}
        contents["showings"] = source.table("FROM presentations")
        contents["labels"] = source.table(
            "SELECT * RENAME presentation_id AS showing_id FROM labels"
        )
    with (
        patch.object(study, "migrations", return_value=study.migrations()[:1]),
        closing(study.Study(old, create=True)) as target,
        target.transaction() as cursor,
    ):
        for table, columns in contents.items():
            names = set(cursor.table(table).columns) & set(columns.column_names)
            database.insert(cursor, table, {name: columns[name] for name in names})
        cursor.execute("SELECT max(nextval('person_ids')) FROM people")


def _import(folder: Path, inputs: Path, begin: Begin) -> None:
    with closing(Workspace(folder)) as space:
        file = FileToImport([str(inputs / "more.jsonl")], {}, {}, False, None)
        reading = file.read()
        begin()
        importing.import_reading(space, reading, file.source, space.options)


def _undo(folder: Path, inputs: Path, begin: Begin) -> None:
    with closing(Workspace(folder)) as space:
        begin()
        [*_, last] = Studio.within(space).imports()
        Studio.within(space).undo_import(last.number, preview=False)


def _erase(folder: Path, inputs: Path, begin: Begin) -> None:
    with closing(Workspace(folder)) as space:
        begin()
        people.erase(
            space.study, space.jobs, space.queues.histories, space.study.person_named(ERASED)
        )


def _migrate(folder: Path, inputs: Path, begin: Begin) -> None:
    begin()
    Workspace(folder).close()


def _tune(folder: Path, inputs: Path, begin: Begin) -> None:
    """A short run of a tiny model with random weights, from its first round to its adapter."""
    short = replace(PRESETS["quick"].decoding, max_tokens=8)
    PRESETS["quick"] = replace(PRESETS["quick"], prompts=4, validation_prompts=2, decoding=short)
    style_model.FEWEST_RESPONSES = ROWS  # No style model is trained first.

    def report(progress: Progress) -> None:
        if progress.stage.startswith("Round"):
            begin()

    options = Options(str(inputs / "toy" / "model"), embedder=str(inputs / "toy" / "embedder"))
    with closing(Workspace(folder, options)) as space:
        Studio.within(space, report).tune_many(["Ada"], "quick")


def prepare(inputs: Path, rows: int = ROWS) -> dict[str, Chore]:
    """Write each chore's study. Training also needs `write_toy`."""
    small, large, old = inputs / "small", inputs / "large", inputs / "old"
    _small_study(small)
    labelled = room.rows(rows, people=100)
    write_records(inputs / "more.jsonl", [row_record(row) for row in labelled])
    with closing(study.Study(shutil.copytree(small, large))) as opened:
        stored.add_rows(opened, labelled, source="more.jsonl")
    _first_format(large, old)
    few = 2 * CLICKS
    return {
        "importing": Chore(small, _import, few, few + rows),
        "undoing an import": Chore(large, _undo, few + rows, few),
        "erasing": Chore(large, _erase, few + rows, CLICKS + rows),
        "migrating": Chore(old, _migrate, few + rows, few + rows),
        "training": Chore(small, _tune, few, few),
    }


def write_toy(inputs: Path) -> None:
    from benchmarks import random_models

    random_models.write_embedder(inputs / "toy" / "embedder")
    random_models.write(inputs / "toy", random_models.TOY)
