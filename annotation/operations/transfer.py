"""Rows into a study, and its tables out to files."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from annotation.labelling import built_in
from annotation.learning import profiles, steps
from annotation.operations import background
from annotation.workspace import Work, Workspace
from fast_core.data import Row, ask, prompt_text
from fast_core.errors import StudioError
from storage import exporting, importing, people, questions
from storage.files import Reading, preference_records, row_record, write_records
from storage.importing import Added
from storage.questions import BUILT_IN

TABLES = ("labels", "preferences", "questions", "features", "scores", "weights")
LABEL_FIELDS = ("annotator", "prompt", "response_a", "response_b", "choice")


@dataclass(frozen=True)
class Imported:
    added: Added
    notes: tuple[str, ...]


def add_rows(
    space: Workspace, rows: Sequence[Row], author: str | None = None, origin: people.Origin = "imported"
) -> Added:
    with space.importing:
        added = importing.add_rows(space.study, rows, author, origin)
        if added.questions or added.responses or added.sets or added.grouped:
            space.questionnaire = questions.load(space.study)
        space.trails.forget()
        space.revision += 1
    return added


def add_built_in(space: Workspace) -> None:
    """Give a study with no questions the built-in ones."""
    if not space.questionnaire.prompts:
        add_rows(
            space, [Row(ask(q["prompt"]), tuple(q["responses"])) for q in built_in.questions("everyday")], BUILT_IN
        )


def import_built_in(work: Work, name: str) -> Imported:
    """One of the questionnaires that come with labels."""
    added = add_rows(work.space, built_in.labelled_rows(name), built_in.author(name))
    background.prepare(work)
    return Imported(added, ("Its texts are model-written, and its labels model-labelled.",))


def import_reading(work: Work, reading: Reading) -> Imported:
    space = work.space
    was_built_in = set(space.questionnaire.authors) == {BUILT_IN}
    added = add_rows(space, reading.rows)
    sizes = [len(members) for members in space.questionnaire.members]
    counts = {
        "labelled rows were already in the study.": added.known,
        "labels are on a pair that the same person labelled again; the later one counts.": added.repeats,
        "prompts have no responses. The model writes them when the study is next served or scored.": sizes.count(0),
        "prompts have one response and so nothing to compare; `fast-studio write` adds more.": sizes.count(1),
        "bad rows were left out.": len(reading.skipped),
    }
    notes = [f"{count:,} {what}" for what, count in counts.items() if count] + list(reading.skipped[:10])
    if was_built_in and added.questions:
        notes.append("Your questions now take the place of the built-in ones. Labels on those are kept.")
    background.prepare(work)
    return Imported(added, tuple(notes))


def summary(imported: Imported) -> str:
    added = imported.added
    return (
        f"Added {added.questions:,} questions, {added.responses:,} responses, "
        f"{added.people:,} people and {added.labels:,} labels."
    )


def export(work: Work, path: Path, table: str = "labels") -> int:
    """Write one table, and return how many rows it has."""
    if table not in TABLES:
        raise StudioError(f"There is no table called {table!r}. Choose one of: {', '.join(TABLES)}.")
    records = _records(work, table)
    write_records(path, records, ("prompt", "chosen", "rejected") if table == "preferences" else LABEL_FIELDS)
    return len(records)


def _records(work: Work, table: str) -> list[dict[str, object]]:
    space = work.space
    if table == "questions":
        return [row_record(row) for row in exporting.question_rows(space.questionnaire)]
    if table in ("labels", "preferences"):
        with space.importing:
            rows = exporting.label_rows(space.study, space.questionnaire)
        if table == "labels":
            return [row_record(row) | extra for row, extra in rows]
        return preference_records(row for row, extra in rows if "excluded" not in extra)

    analysis = steps.analyse(work)
    scored = analysis.scored
    made = {"feature_set": scored.feature_set.version, "scored_by": scored.scored_by}
    if table == "features":
        return [asdict(feature) | made for feature in scored.features]
    if table == "scores":
        return [
            {"prompt": prompt_text(response.prompt), "response": response.text, "written_by": author}
            | made
            | {f"score: {feature.name}": value for feature, value in zip(scored.features, values, strict=True)}
            for response, author, values in zip(
                scored.questionnaire.responses, scored.questionnaire.authors, scored.scores.tolist(), strict=True
            )
        ]
    return [
        {"annotator": person.name, **asdict(weight), "labels": len(analysis.rows[person.id]), "method": analysis.method}
        | {"simulated": person.origin == "simulated", "excluded": person.excluded, **made}
        for person_id, belief in analysis.beliefs.items()
        for person in [analysis.people[person_id]]
        for weight in profiles.weights_of(scored.features, belief.weights, belief.errors)
    ]
