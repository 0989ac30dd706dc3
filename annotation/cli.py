"""The commands. Results go to standard output; progress and notes go to standard error."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from annotation import terminal
from annotation.answering.answers import ROUTES
from annotation.benchmark.tables import tables
from annotation.operations import transfer
from annotation.runtime.options import Options
from annotation.studio import Studio
from annotation.terminal import note, say
from fast_core.errors import StudioError
from fast_core.evaluation.comparison.plans import METHODS, PLANS
from fast_core.models.served import KEY_VARIABLE
from fast_core.tuning.presets import PRESETS
from storage.files import read_rows

MODEL_FLAGS = ("model", "embedder", "scorer", "discovery", "server", "server_model", "ray")


def _assignment(text: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} needs an equals sign, as in prompt=Question or 0=a")
    return left, right


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fast-studio",
        description="Learn what one person likes from a few dozen clicks, and make a model write that way.",
        epilog="With no command, the app starts. Each command runs whichever earlier steps are missing.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, does: str, *arguments: str, study: str = "study") -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=does, description=does[0].upper() + does[1:] + ".")
        for argument in arguments:
            added.add_argument(argument, metavar=argument.upper())
        added.add_argument("--study", default=study, metavar="DIR", help="the study's folder (default: %(default)s)")
        models = added.add_argument_group("models, by default chosen to suit this machine")
        models.add_argument("--model", metavar="NAME", help="language model: a hub name or a folder")
        models.add_argument("--embedder", metavar="NAME", help="sentence-transformer for newly discovered features")
        models.add_argument("--scorer", choices=["embedding", "judge"], help="what rates newly discovered features")
        models.add_argument("--discovery", choices=["catalogue", "model"], help="what proposes features")
        models.add_argument("--server", metavar="URL", help=f"an OpenAI-compatible API; its key is in {KEY_VARIABLE}")
        models.add_argument("--server-model", metavar="NAME", help="the server's model: it discovers, judges, samples")
        models.add_argument("--ray", metavar="ADDRESS", help="run the models on this Ray cluster")
        return added

    serve = command("serve", "start the app")
    demo = command("demo", "prepare a live demo, check it, and open the projector view", study="demo-study")
    for server, host in ((serve, "127.0.0.1"), (demo, "0.0.0.0")):
        server.add_argument("--host", default=host, help="the address to listen on (default: %(default)s)")
        server.add_argument("--port", type=int, default=7860, help="default: %(default)s")
        server.add_argument("--public-url", metavar="URL", help="where people reach the app, prefix included")

    adding = command("import", "add questions and labels, creating the study if need be", "file")
    adding.add_argument("--preview", action="store_true", help="show how the file is read, and import nothing")
    repeated = {"action": "append", "default": [], "type": _assignment}
    adding.add_argument("--column", metavar="FIELD=COLUMN", help="correct how a column is read", **repeated)  # type: ignore[arg-type]
    adding.add_argument("--choice", metavar="VALUE=MEANING", help="say what a label means, as in 0=a", **repeated)  # type: ignore[arg-type]
    adding.add_argument("--skip-bad-rows", action="store_true", help="import the good rows of a broken file")
    command("export", "write the current labels; the extension picks the format", "file").add_argument(
        "--table", choices=transfer.TABLES, default="labels", help="what to write (default: labels)"
    )
    command("write", "have the model write responses for prompts with fewer than two")
    command("discover", "find the features on which the responses differ").add_argument(
        "--second-round", action="store_true", help="add features that explain the picks now predicted wrongly"
    )
    command("score", "rate every response on every feature")
    command("fit", "fit and save everybody's profile").add_argument(
        "--method", choices=["bayesian", "paper"], help="change the study's fit (at first bayesian)"
    )
    profile = command("profile", "print a person's weights", "name")
    command("predict", "print, for each row of a file, the chance that its annotator picks A", "file")
    for reader in (profile, command("evaluate", "print held-out accuracy beside the baselines")):
        reader.add_argument("--json", action="store_true", help="print JSON")
    tune = command("tune", "train the adapter of one person or several")
    tune.add_argument("names", metavar="NAME", nargs="+")
    tune.add_argument("--preset", choices=list(PRESETS), help="default: paper on CUDA, quick elsewhere")
    command("generate", "print a person's answer to a prompt", "name", "prompt").add_argument(
        "--route", choices=ROUTES, help="default: their adapter if they have one, else the pool or a steered prompt"
    )
    command("download", "write a person's adapter, model card and profile to a new folder or a .zip", "name", "path")
    command("key", "print the key that /v1/chat/completions takes").add_argument(
        "--renew", action="store_true", help="make a new key; the old one stops working"
    )
    compare = command("benchmark", "compare FaST with the alternatives; run it again to resume")
    compare.add_argument("--preset", choices=list(PLANS), help="default: paper on a large GPU, quick elsewhere")
    several = partial(compare.add_argument, nargs="+", default=())
    several("--methods", metavar="METHOD", help=f"predictors, generators, or any of: {', '.join(METHODS)}")
    several("--labels", metavar="N", type=int, help="the numbers of training labels to try")
    compare.add_argument("--splits", metavar="N", type=int, help="how many random splits")
    several("--people", metavar="NAME", help="whom the generators write for")
    compare.add_argument("--judge", metavar="NAME", help="the model that judges generated answers")
    compare.add_argument("--personas", metavar="FILE", help="JSON that describes people, for the oracle and the judge")
    compare.add_argument("--out", default="benchmark-results", metavar="DIR", help="default: %(default)s")
    command("backup", "write the whole study as a new zip file; the app may be running", "file")
    command("restore", "make a study from a backup, in a new folder", "file")
    command("doctor", "check the device, the models, the disk and the study")
    command("report", "write the study as one self-contained HTML file", "file")
    return parser


def _run(studio: Studio, given: argparse.Namespace) -> tuple[str, Sequence[str]]:
    """The result, and notes on it."""
    match given.command:
        case "import" if given.preview:
            found = read_rows(Path(given.file), dict(given.column), dict(given.choice), given.skip_bad_rows)
            return terminal.reading(found, rows=3), [*found.skipped[:10], "Nothing was imported."]
        case "import":
            imported = studio.import_file(
                given.file, columns=dict(given.column), choices=dict(given.choice), skip_bad_rows=given.skip_bad_rows
            )
            return transfer.summary(imported), imported.notes
        case "export":
            return (f"Wrote {studio.export(given.file, given.table):,} rows of {given.table} to {given.file}.", [])
        case "write":
            written = studio.write()
            done = f"{written.model} wrote responses for {written.prompts:,} prompts."
            return done if written.prompts else "No prompt lacks responses.", []
        case "discover":
            feature_set = studio.discover(second_round=given.second_round)
            return terminal.feature_set(feature_set), feature_set.notes
        case "score":
            scoring = studio.score()
            return terminal.scoring(scoring), scoring.notes
        case "fit":
            fit = studio.fit(given.method)
            done = f"Fitted {fit.people:,} profiles to {fit.labels:,} labels by the {fit.method} fit."
            return done, [*fit.scoring.notes, terminal.scoring(fit.scoring)]
        case "profile":
            profile = studio.profile(given.name)
            return json.dumps(asdict(profile), indent=2) if given.json else terminal.profile(profile), []
        case "predict":
            rows = studio.predict(given.file)
            counts = {
                "rows are for people with no labels here, and show what the others prefer.": sum(
                    not r.labels for r in rows
                ),
                "rows had a text cut for the model.": sum(row.cut for row in rows),
            }
            return "\n".join(json.dumps(asdict(row)) for row in rows), [
                f"{n:,} {what}" for what, n in counts.items() if n
            ]
        case "evaluate":
            evaluation = studio.evaluate()
            return json.dumps(asdict(evaluation), indent=2) if given.json else terminal.evaluation(evaluation), []
        case "tune":
            tunings = studio.tune_many(given.names, given.preset)
            made = (f"{tuning.caption}\nThe adapter is in {tuning.folder}" for tuning in tunings)
            return "\n".join(made), [line for tuning in tunings for line in terminal.rounds(tuning)]
        case "generate":
            answer = studio.generate(given.name, given.prompt, given.route)
            return answer.text, [answer.caption]
        case "download":
            studio.download(given.name, given.path)
            return f"Wrote {given.path}.", []
        case "key":
            return studio.key(renew=given.renew), []
        case "benchmark":
            names = ("preset", "methods", "labels", "splits", "people", "judge", "personas", "out")
            results = studio.benchmark(**{name: getattr(given, name) for name in names})
            shown = (f"{table.title}. {table.remark}\n{terminal.table(table.rows)}" for table in tables(results))
            facts = (f"{name}: {fact}" for name, fact in results.facts.items())
            return "\n\n".join(shown), [*facts, *results.notes, f"The JSON, tables and plots are in {given.out}."]
        case "backup":
            return f"Backed up {studio.backup(given.file)} to {given.file}.", ["It holds everybody's secret links."]
        case "restore":
            return f"Restored {studio.restore(given.file)} to {given.study}.", []
        case "doctor":
            findings = studio.doctor()
            listed = terminal.table([(finding.state, finding.topic, finding.text) for finding in findings])
            if problems := [finding.topic for finding in findings if finding.state == "problem"]:
                say(listed)
                raise StudioError(f"Something needs mending: {', '.join(dict.fromkeys(problems))}.")
            return listed, []
        case _:
            studio.report(given.file)
            return f"Wrote {given.file}.", []


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "serve")
    given = _parser().parse_args(words)
    threadpool_limits(1)  # The fits here are small: extra BLAS threads only fight the model worker.
    options = {name: getattr(given, name) for name in MODEL_FLAGS}
    bar = terminal.ProgressBar()
    try:
        if given.command in ("serve", "demo"):
            from annotation.pages.server import serve  # Gradio takes seconds to load, and only this needs it.

            models = Options.given(**options)
            serve(Path(given.study), models, given.host, given.port, given.public_url, given.command == "demo")
        else:
            with Studio(given.study, **options, progress=bar) as studio:
                result, notes = _run(studio, given)
            bar.close()
            note(*notes)
            say(result)
    except StudioError as error:
        bar.close()
        note(f"fast-studio: {error}")
        return 1
    except KeyboardInterrupt:
        bar.close()
        note("Stopped.")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
