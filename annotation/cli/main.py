"""Run a command. Results go to standard output; progress and notes go to standard error."""

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from annotation.benchmark.tables import tables
from annotation.cli import parser, terminal
from annotation.cli.terminal import note, say
from annotation.commands import FileToImport
from annotation.operations import mending
from annotation.operations.importing import SKIPPED_SHOWN
from annotation.runtime.options import Options
from annotation.studio import Studio
from fast_core.errors import StudioError
from fast_core.text import counted
from storage.features import FeatureSet


@dataclass(frozen=True)
class Output:
    result: str
    notes: Sequence[str] = ()


def _import(studio: Studio, flags: Namespace) -> Output:
    columns = dict(flags.column)
    choices = dict(flags.choice)
    if flags.preview:
        file = FileToImport(flags.file, columns, choices, flags.skip_bad_rows, flags.encoding)
        reading = file.read()
        notes = [*reading.skipped[:SKIPPED_SHOWN], "Nothing was imported."]
        return Output(terminal.preview(reading), notes)
    imported = studio.import_file(
        flags.file,
        columns=columns,
        choices=choices,
        skip_bad_rows=flags.skip_bad_rows,
        encoding=flags.encoding,
    )
    return Output(imported.summary, imported.notes)


def _export(studio: Studio, flags: Namespace) -> Output:
    rows = studio.export(flags.file, flags.table, replace=flags.replace)
    return Output(f"Wrote {rows:,} rows of {flags.table} to {flags.file}.")


def _imports(studio: Studio, flags: Namespace) -> Output:
    imports = studio.imports()
    return Output(terminal.imports(imports) if imports else "Nothing has been imported.")


def _undo_import(studio: Studio, flags: Namespace) -> Output:
    removal = studio.undo_import(flags.number, preview=flags.preview)
    going, notes = mending.describe(removal)
    which = f"import {removal.number} ({removal.source})"
    if flags.preview:
        return Output(f"Undoing {which} would remove {going}.", [*notes, "Nothing was removed."])
    return Output(f"Undid {which}, and removed {going}.", notes)


def _edit_question(studio: Studio, flags: Namespace) -> Output:
    edited = studio.edit_question(flags.question, flags.text, response=flags.response)
    return Output(terminal.question(edited), ["Its labels stay with it."])


def _retire_question(studio: Studio, flags: Namespace) -> Output:
    question = studio.retire_question(flags.question, restore=flags.restore)
    if flags.restore:
        return Output(terminal.question(question), ["It is in the study again, with its labels."])
    return Output(terminal.question(question), ["Retired. Its labels are kept, and do not count."])


def _write(studio: Studio, flags: Namespace) -> Output:
    written = studio.write()
    if not written.prompts:
        return Output("No prompt lacks responses.")
    return Output(f"{written.model} wrote responses for {written.prompts:,} prompts.")


def _discover(studio: Studio, flags: Namespace) -> Output:
    feature_set = studio.discover(second_round=flags.second_round)
    return Output(terminal.features(feature_set), feature_set.notes)


def _features(studio: Studio, flags: Namespace) -> Output:
    if flags.history:
        history = studio.feature_history()
        return Output(
            terminal.feature_history(history) if history else "There are no features yet."
        )
    feature_set = studio.features()
    return Output(terminal.features(feature_set), feature_set.notes)


def _changed(feature_set: FeatureSet, notes: Sequence[str] = ()) -> Output:
    size = counted(len(feature_set.features), "feature")
    return Output(f"{feature_set.notes[0]} Feature set {feature_set.version} has {size}.", notes)


def _add_feature(studio: Studio, flags: Namespace) -> Output:
    feature_set = studio.add_feature(
        flags.name,
        low=flags.low,
        high=flags.high,
        question=flags.question or "",
        low_examples=flags.low_example or (),
        high_examples=flags.high_example or (),
    )
    return _changed(feature_set, [f"Its scorer: {feature_set.features[-1].rated_by}."])


def _add_column_features(studio: Studio, flags: Namespace) -> Output:
    return _changed(studio.add_column_features(flags.column))


def _edit_feature(studio: Studio, flags: Namespace) -> Output:
    feature_set = studio.edit_feature(
        flags.feature,
        name=flags.name,
        low=flags.low,
        high=flags.high,
        question=flags.question,
        low_examples=flags.low_example,
        high_examples=flags.high_example,
    )
    return _changed(feature_set)


def _drop_feature(studio: Studio, flags: Namespace) -> Output:
    return _changed(studio.drop_feature(flags.feature, restore=flags.restore))


def _undo_features(studio: Studio, flags: Namespace) -> Output:
    return _changed(studio.undo_features(to=flags.to))


def _score(studio: Studio, flags: Namespace) -> Output:
    scoring = studio.score()
    return Output(terminal.scores(scoring), scoring.notes)


def _fit(studio: Studio, flags: Namespace) -> Output:
    fit = studio.fit(flags.method)
    return Output(
        f"Fitted {fit.people:,} profiles to {fit.labels:,} labels by the {fit.method} fit.",
        [*fit.scoring.notes, terminal.scores(fit.scoring)],
    )


def _profile(studio: Studio, flags: Namespace) -> Output:
    profile = studio.profile(flags.name)
    if flags.json:
        return Output(json.dumps(asdict(profile), indent=2), profile.warnings)
    return Output(terminal.weights(profile), profile.warnings)


def _predict(studio: Studio, flags: Namespace) -> Output:
    rows = studio.predict(flags.file, columns=dict(flags.column), encoding=flags.encoding)
    notes = []
    if newcomers := sum(not row.labels for row in rows):
        notes.append(
            f"{newcomers:,} rows are for people with no labels here, "
            "and show what the others prefer."
        )
    if cut := sum(row.cut for row in rows):
        notes.append(f"{cut:,} rows had a text cut for the model.")
    return Output("\n".join(json.dumps(asdict(row)) for row in rows), notes)


def _population(studio: Studio, flags: Namespace) -> Output:
    findings = studio.population()
    if flags.json:
        return Output(json.dumps(asdict(findings), indent=2))
    return Output(terminal.population(findings))


def _evaluate(studio: Studio, flags: Namespace) -> Output:
    evaluation = studio.evaluate()
    if flags.json:
        return Output(json.dumps(asdict(evaluation), indent=2))
    return Output(terminal.accuracies(evaluation))


def _tune(studio: Studio, flags: Namespace) -> Output:
    lines = []
    notes = []
    for tuning in studio.tune_many(flags.names, flags.preset):
        lines += [tuning.caption, f"The adapter is in {tuning.folder}"]
        notes += terminal.rounds(tuning)
    return Output("\n".join(lines), notes)


def _teach(studio: Studio, flags: Namespace) -> Output:
    taught = studio.teach()
    return Output(
        f"The style model for {taught.model} is ready: {taught.responses:,} responses and "
        f"{taught.features} features."
    )


def _prompt(studio: Studio, flags: Namespace) -> Output:
    return Output(studio.prompt(flags.name, examples=flags.examples))


def _generate(studio: Studio, flags: Namespace) -> Output:
    answer = studio.generate(flags.name, flags.prompt, flags.route)
    return Output(answer.text, [answer.caption])


def _download(studio: Studio, flags: Namespace) -> Output:
    studio.download(flags.name, flags.path, merged=flags.merged)
    return Output(f"Wrote {flags.path}.")


def _key(studio: Studio, flags: Namespace) -> Output:
    return Output(studio.key(renew=flags.renew))


def _benchmark(studio: Studio, flags: Namespace) -> Output:
    results = studio.benchmark(
        preset=flags.preset,
        methods=flags.methods,
        labels=flags.labels,
        splits=flags.splits,
        people=flags.people,
        judge=flags.judge,
        personas=flags.personas,
        out=flags.out,
        replace=flags.replace,
    )
    shown = [
        f"{table.title}. {table.remark}\n{terminal.table(table.rows)}" for table in tables(results)
    ]
    notes = [f"{name}: {fact}" for name, fact in results.facts.items()]
    notes += [*results.notes, f"The JSON, tables and plots are in {flags.out}."]
    return Output("\n\n".join(shown), notes)


def _backup(studio: Studio, flags: Namespace) -> Output:
    contents = studio.backup(flags.file)
    return Output(f"Backed up {contents} to {flags.file}.", ["It holds everybody's secret links."])


def _restore(studio: Studio, flags: Namespace) -> Output:
    return Output(f"Restored {studio.restore(flags.file)} to {flags.study}.")


def _doctor(studio: Studio, flags: Namespace) -> Output:
    findings = studio.doctor(speed=flags.speed)
    table = terminal.table([(finding.state, finding.topic, finding.text) for finding in findings])
    if problems := [finding.topic for finding in findings if finding.state == "problem"]:
        say(table)
        raise StudioError(f"Something needs mending: {', '.join(dict.fromkeys(problems))}.")
    return Output(table)


def _report(studio: Studio, flags: Namespace) -> Output:
    studio.report(flags.file, replace=flags.replace)
    return Output(f"Wrote {flags.file}.")


COMMANDS: dict[str, Callable[[Studio, Namespace], Output]] = {
    "import": _import,
    "export": _export,
    "imports": _imports,
    "undo-import": _undo_import,
    "edit-question": _edit_question,
    "retire-question": _retire_question,
    "write": _write,
    "discover": _discover,
    "features": _features,
    "add-feature": _add_feature,
    "add-column-features": _add_column_features,
    "edit-feature": _edit_feature,
    "drop-feature": _drop_feature,
    "undo-features": _undo_features,
    "score": _score,
    "fit": _fit,
    "profile": _profile,
    "predict": _predict,
    "evaluate": _evaluate,
    "population": _population,
    "tune": _tune,
    "teach": _teach,
    "prompt": _prompt,
    "generate": _generate,
    "download": _download,
    "key": _key,
    "benchmark": _benchmark,
    "backup": _backup,
    "restore": _restore,
    "doctor": _doctor,
    "report": _report,
}


def _run(flags: Namespace) -> None:
    model_flags = {name: getattr(flags, name) for name in parser.MODEL_FLAGS}
    if flags.command in ("serve", "demo"):
        from annotation.cli.serving import serve  # Gradio takes seconds to load.

        serve(
            Path(flags.study),
            Options.from_flags(**model_flags),
            host=flags.host,
            port=flags.port,
            public_url=flags.public_url,
            is_demo=flags.command == "demo",
        )
        return
    with (
        closing(terminal.ProgressBar()) as bar,
        Studio(flags.study, **model_flags, progress=bar) as studio,
    ):
        output = COMMANDS[flags.command](studio, flags)
    note(*output.notes)
    say(output.result)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write a file or a pipe in its old code page, which lacks most characters.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "serve")
    flags = parser.build().parse_args(words)
    threadpool_limits(1)  # The fits here are small: extra BLAS threads only fight the model worker.
    try:
        _run(flags)
    except StudioError as error:
        note(f"fast-studio: {error}")
        return 1
    except KeyboardInterrupt:
        note("Stopped.")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
