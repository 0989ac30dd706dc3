"""The commands. Each has its flags here, calls one method of `Studio`, and words the result."""

import argparse
import json
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from annotation import Studio, editing
from annotation.answering.answers import ROUTES
from annotation.cli import terminal
from annotation.cli.terminal import say
from annotation.comparison.results import as_tables
from annotation.exporting import TABLES
from annotation.importing import SKIPPED_SHOWN, FileToImport
from fast_core.comparison.plans import METHODS, PLANS
from fast_core.errors import StudioError
from fast_core.evaluation.sample_size import EFFECT
from fast_core.text import counted
from fast_core.tuning.presets import PRESETS
from storage.features import FeatureSet

Flag = tuple[str, dict[str, Any]]  # What `add_argument` takes.


@dataclass(frozen=True)
class Output:
    result: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Command:
    does: str
    flags: Sequence[Flag]
    run: Callable[[Studio, Namespace], Output]


COMMANDS: dict[str, Command] = {}


def command(name: str, does: str, *flags: Flag) -> Callable:
    def register(run: Callable[[Studio, Namespace], Output]) -> None:
        COMMANDS[name] = Command(does, flags, run)

    return register


def argument(name: str, does: str = "", metavar: str = "", **more: Any) -> Flag:
    return name, {"help": does, "metavar": metavar or name.upper(), **more}


def choice(name: str, choices: Iterable[str], does: str, **more: Any) -> Flag:
    return name, {"help": does, "choices": list(choices), **more}


def switch(name: str, does: str) -> Flag:
    return name, {"help": does, "action": "store_true"}


def _assignment(text: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(
            f"{text!r} needs an equals sign, as in prompt=Question or 0=a"
        )
    return left, right


def _wording_flags(required: bool) -> list[Flag]:
    ending = 'end, in words that complete "Make your answer ..."'
    example = "end; repeat the flag to give four or five"
    return [
        argument("--low", f"its low {ending}", "TEXT", required=required),
        argument("--high", f"its high {ending}", "TEXT", required=required),
        argument("--question", "what a judge is asked", "TEXT"),
        argument("--low-example", f"a text at its low {example}", "TEXT", action="append"),
        argument("--high-example", f"a text at its high {example}", "TEXT", action="append"),
    ]


ASSIGNMENTS: dict[str, Any] = {"action": "append", "default": [], "type": _assignment}
COLUMN = argument("--column", "correct how a column is read", "FIELD=COLUMN", **ASSIGNMENTS)
ENCODING = argument("--encoding", "the file's encoding, as in cp1252 (default: guessed)", "NAME")
QUESTION = argument("question", "your id for it, or words that only its prompt has")
REPLACE = switch("--replace", "write over an existing file")
RESTORE = switch("--restore", "bring it back")
JSON = switch("--json", "print JSON")
FILE = argument("file")
NAME = argument("name")
NEW_FOLDER = argument("folder", "a new folder")


@command(
    "import",
    "add questions and labels, creating the study if need be",
    argument("file", "a file or a folder", nargs="+"),
    switch("--preview", "show how the file is read, and import nothing"),
    COLUMN,
    argument("--choice", "say what a label means, as in 0=a", "VALUE=MEANING", **ASSIGNMENTS),
    switch("--skip-bad-rows", "import the good rows of a broken file"),
    ENCODING,
)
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


@command(
    "export",
    "write the current labels; the extension picks the format",
    FILE,
    choice("--table", TABLES, "what to write (default: labels)", default="labels"),
    REPLACE,
)
def _export(studio: Studio, flags: Namespace) -> Output:
    rows = studio.export(flags.file, flags.table, replace=flags.replace)
    return Output(f"Wrote {counted(rows, 'row')} of {flags.table} to {flags.file}.")


@command("imports", "list the study's imports")
def _imports(studio: Studio, flags: Namespace) -> Output:
    imports = studio.imports()
    return Output(terminal.imports(imports) if imports else "Nothing has been imported.")


@command(
    "undo-import",
    "remove what an import added",
    argument("number", "as `imports` lists it", type=int),
    switch("--preview", "say what would go, and keep it"),
)
def _undo_import(studio: Studio, flags: Namespace) -> Output:
    removal = studio.undo_import(flags.number, preview=flags.preview)
    going, notes = editing.describe(removal)
    which = f"import {removal.number} ({removal.source})"
    if flags.preview:
        return Output(f"Undoing {which} would remove {going}.", [*notes, "Nothing was removed."])
    return Output(f"Undid {which}, and removed {going}.", notes)


@command(
    "edit-question",
    "reword a prompt or a response; its labels stay with it",
    QUESTION,
    argument("text", "the new wording"),
    argument("--response", "reword this response, counted from 1", "N", type=int),
)
def _edit_question(studio: Studio, flags: Namespace) -> Output:
    edited = studio.edit_question(flags.question, flags.text, response=flags.response)
    return Output(terminal.question(edited), ["Its labels stay with it."])


@command("retire-question", "stop asking a question and counting its labels", QUESTION, RESTORE)
def _retire_question(studio: Studio, flags: Namespace) -> Output:
    question = studio.retire_question(flags.question, restore=flags.restore)
    if flags.restore:
        return Output(terminal.question(question), ["It is in the study again, with its labels."])
    return Output(terminal.question(question), ["Retired. Its labels are kept, and do not count."])


@command("write", "have the model write responses for prompts with fewer than two")
def _write(studio: Studio, flags: Namespace) -> Output:
    written = studio.write()
    if not written.prompts:
        return Output("No prompt lacks responses.")
    return Output(f"{written.model} wrote responses for {counted(written.prompts, 'prompt')}.")


@command(
    "discover",
    "find the features on which the responses differ",
    switch("--second-round", "look for names for the tastes that have none"),
)
def _discover(studio: Studio, flags: Namespace) -> Output:
    feature_set = studio.discover(second_round=flags.second_round)
    return Output(terminal.features(feature_set), feature_set.notes)


@command(
    "features", "list the study's features", switch("--history", "list their versions instead")
)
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


@command("add-feature", "add a feature in plain words", NAME, *_wording_flags(required=True))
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


@command(
    "add-column-features",
    "make features of a column of scores or tags",
    argument("column", "its name in the imported file"),
)
def _add_column_features(studio: Studio, flags: Namespace) -> Output:
    return _changed(studio.add_column_features(flags.column))


@command(
    "edit-feature",
    "rename or reword a feature",
    argument("feature"),
    argument("--name", "its new name", "NAME"),
    *_wording_flags(required=False),
)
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


@command("drop-feature", "stop using a feature", argument("feature"), RESTORE)
def _drop_feature(studio: Studio, flags: Namespace) -> Output:
    return _changed(studio.drop_feature(flags.feature, restore=flags.restore))


@command(
    "undo-features",
    "undo the last change to the features",
    argument("--to", "go back to one that `features --history` lists", "VERSION", type=int),
)
def _undo_features(studio: Studio, flags: Namespace) -> Output:
    return _changed(studio.undo_features(to=flags.to))


@command("score", "rate every response on every feature")
def _score(studio: Studio, flags: Namespace) -> Output:
    scoring = studio.score()
    return Output(terminal.scores(scoring), scoring.notes)


@command(
    "fit",
    "fit and save everybody's profile",
    choice("--method", ["bayesian", "paper"], "change the study's fit (at first bayesian)"),
)
def _fit(studio: Studio, flags: Namespace) -> Output:
    fit = studio.fit(flags.method)
    return Output(
        f"Fitted {counted(fit.people, 'profile')} to {counted(fit.labels, 'label')} "
        f"by the {fit.method} fit.",
        [*fit.scoring.notes, terminal.scores(fit.scoring)],
    )


@command("profile", "print a person's weights", NAME, JSON)
def _profile(studio: Studio, flags: Namespace) -> Output:
    profile = studio.profile(flags.name)
    if flags.json:
        return Output(json.dumps(asdict(profile), indent=2), profile.warnings)
    return Output(terminal.weights(profile), profile.warnings)


@command(
    "predict",
    "print, for each row of a file, the chance that its annotator picks A",
    FILE,
    COLUMN,
    ENCODING,
)
def _predict(studio: Studio, flags: Namespace) -> Output:
    rows = studio.predict(flags.file, columns=dict(flags.column), encoding=flags.encoding)
    notes = []
    if newcomers := sum(not row.labels for row in rows):
        notes.append(
            f"{counted(newcomers, 'row')} named people with no labels here, "
            "who are predicted by what the others prefer."
        )
    if cut := sum(row.cut for row in rows):
        notes.append(f"{counted(cut, 'row')} had a text cut for the model.")
    return Output("\n".join(json.dumps(asdict(row)) for row in rows), notes)


@command("evaluate", "print held-out accuracy beside the baselines", JSON)
def _evaluate(studio: Studio, flags: Namespace) -> Output:
    evaluation = studio.evaluate()
    if flags.json:
        return Output(json.dumps(asdict(evaluation), indent=2))
    return Output(terminal.accuracies(evaluation))


@command("population", "print what people share, and where they differ", JSON)
def _population(studio: Studio, flags: Namespace) -> Output:
    findings = studio.population()
    if flags.json:
        return Output(json.dumps(asdict(findings), indent=2))
    return Output(terminal.population(findings))


@command(
    "plan",
    "simulate how many people and labels the study needs",
    argument("--people", "numbers of people to try", "N", type=int, nargs="+", default=()),
    argument("--labels", "numbers of labels for each", "N", type=int, nargs="+", default=()),
    argument(
        "--effect",
        "the mean weight to find (default: %(default)s)",
        "WEIGHT",
        type=float,
        default=EFFECT,
    ),
    JSON,
)
def _plan(studio: Studio, flags: Namespace) -> Output:
    plan = studio.plan(people=flags.people, labels=flags.labels, effect=flags.effect)
    return Output(json.dumps(asdict(plan), indent=2) if flags.json else terminal.plan(plan))


@command(
    "tune",
    "refine the adapter of one person or several",
    argument("names", metavar="NAME", nargs="+"),
    choice(
        "--preset", PRESETS, "quick (default) refines the folded adapter; paper, the base model"
    ),
)
def _tune(studio: Studio, flags: Namespace) -> Output:
    lines = []
    notes = []
    for tuning in studio.tune_many(flags.names, flags.preset):
        lines += [tuning.caption, f"The adapter is in {tuning.folder}"]
        notes += terminal.rounds(tuning)
    return Output("\n".join(lines), notes)


@command("teach", "train the study's style model, from which everybody's adapter is folded")
def _teach(studio: Studio, flags: Namespace) -> Output:
    trained = studio.teach()
    return Output(
        f"The style model for {trained.model} is ready: {trained.responses:,} responses and "
        f"{counted(trained.features, 'feature')}."
    )


@command(
    "prompt",
    "print a system prompt with a person's taste, for any assistant",
    NAME,
    switch("--examples", "add two responses that show it"),
)
def _prompt(studio: Studio, flags: Namespace) -> Output:
    return Output(studio.prompt(flags.name, examples=flags.examples))


@command(
    "generate",
    "print a person's answer to a prompt",
    NAME,
    argument("prompt"),
    choice("--route", ROUTES, "default: the best that is available"),
)
def _generate(studio: Studio, flags: Namespace) -> Output:
    answer = studio.generate(flags.name, flags.prompt, flags.route)
    return Output(answer.text, [answer.caption])


@command(
    "download",
    "write a person's best adapter, model card and profile to a new folder or a .zip",
    NAME,
    argument("path"),
    switch("--merged", "write a whole model, with a Modelfile for Ollama"),
)
def _download(studio: Studio, flags: Namespace) -> Output:
    studio.download(flags.name, flags.path, merged=flags.merged)
    return Output(f"Wrote {flags.path}.")


@command(
    "key",
    "print the key that /v1/chat/completions takes",
    switch("--renew", "make a new key; the old one stops working"),
)
def _key(studio: Studio, flags: Namespace) -> Output:
    return Output(studio.key(renew=flags.renew))


@command(
    "benchmark",
    "compare FaST with the alternatives; run it again to resume",
    choice("--preset", PLANS, "default: paper on a large GPU, quick elsewhere"),
    argument(
        "--methods",
        f"predictors, generators, or any of: {', '.join(METHODS)}",
        "METHOD",
        nargs="+",
        default=(),
    ),
    argument("--labels", "how many labels to train on", "N", nargs="+", default=(), type=int),
    argument("--splits", "how many random splits", "N", type=int),
    argument("--people", "whom the generators write for", "NAME", nargs="+", default=()),
    argument("--judge", "the model that judges generated answers", "NAME"),
    argument("--personas", "JSON that describes people, for the oracle and the judge", "FILE"),
    argument("--out", "default: %(default)s", "DIR", default="benchmark-results"),
    REPLACE,
)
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
        f"{table.title}. {table.remark}\n{terminal.table(table.rows)}"
        for table in as_tables(results)
    ]
    notes = [f"{name}: {fact}" for name, fact in results.facts.items()]
    notes += [*results.notes, f"The JSON, tables and plots are in {flags.out}."]
    return Output("\n\n".join(shown), notes)


@command("backup", "write the whole study as a new zip file; the app may be running", FILE)
def _backup(studio: Studio, flags: Namespace) -> Output:
    contents = studio.backup(flags.file)
    return Output(f"Backed up {contents} to {flags.file}.", ["It holds everybody's secret links."])


@command("restore", "make a study from a backup, in a new folder", FILE)
def _restore(studio: Studio, flags: Namespace) -> Output:
    return Output(f"Restored {studio.restore(flags.file)} to {flags.study}.")


@command(
    "doctor",
    "check the device, the models, the disk and the study",
    switch("--speed", "also time the model, for a minute"),
)
def _doctor(studio: Studio, flags: Namespace) -> Output:
    findings = studio.doctor(speed=flags.speed)
    table = terminal.table([(finding.state, finding.topic, finding.text) for finding in findings])
    if problems := [finding.topic for finding in findings if finding.state == "problem"]:
        say(table)
        raise StudioError(f"Something needs fixing: {', '.join(dict.fromkeys(problems))}.")
    return Output(table)


@command("report", "write the study as one self-contained HTML file", FILE, REPLACE)
def _report(studio: Studio, flags: Namespace) -> Output:
    studio.report(flags.file, replace=flags.replace)
    return Output(f"Wrote {flags.file}.")


@command("kit", "write the methods, tables, figures and data for a paper", NEW_FOLDER)
def _kit(studio: Studio, flags: Namespace) -> Output:
    studio.kit(flags.folder)
    return Output(f"Wrote the kit to {flags.folder}. Start with its README.md.")


@command(
    "remake",
    "work out a kit's numbers again from its data",
    argument("kit", "its folder"),
    NEW_FOLDER,
)
def _remake(studio: Studio, flags: Namespace) -> Output:
    if differing := studio.remake(flags.kit, flags.folder):
        raise StudioError(f"These differ in {flags.folder}: {', '.join(differing)}.")
    return Output(f"Wrote {flags.folder}. Its tables and methods are the same as the kit's.")
