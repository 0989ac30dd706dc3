"""The commands' names, flags and help."""

import argparse

from annotation.answering.routes import ROUTES
from annotation.operations.exporting import TABLES
from fast_core.evaluation.comparison.plans import METHODS, PLANS
from fast_core.models.served import KEY_VARIABLE
from fast_core.tuning.presets import PRESETS

MODEL_FLAGS = ("model", "embedder", "scorer", "discovery", "server", "server_model", "ray")


def _assignment(text: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(
            f"{text!r} needs an equals sign, as in prompt=Question or 0=a"
        )
    return left, right


class _Commands:
    """Adds commands to a parser, each with the flags that all of them take."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(
        self, name: str, does: str, *arguments: str, study: str = "study"
    ) -> argparse.ArgumentParser:
        description = f"{does[0].upper()}{does[1:]}."
        command = self._parsers.add_parser(name, help=does, description=description)
        for argument in arguments:
            command.add_argument(argument, metavar=argument.upper())
        command.add_argument(
            "--study",
            default=study,
            metavar="DIR",
            help="the study's folder (default: %(default)s)",
        )
        _add_model_flags(command)
        return command


def _add_model_flags(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument_group("models, by default chosen to suit this machine").add_argument
    flag("--model", metavar="NAME", help="language model: a hub name or a folder")
    flag("--embedder", metavar="NAME", help="sentence-transformer for newly discovered features")
    flag(
        "--scorer",
        choices=["embedding", "entailment", "judge"],
        help="what rates newly discovered features",
    )
    flag("--discovery", choices=["catalogue", "model"], help="what proposes features")
    flag("--server", metavar="URL", help=f"an OpenAI-compatible API; its key is in {KEY_VARIABLE}")
    flag("--server-model", metavar="NAME", help="the server's model: it discovers, judges, samples")
    flag("--ray", metavar="ADDRESS", help="run the models on this Ray cluster")


def _add_address_flags(command: argparse.ArgumentParser, host: str) -> None:
    flag = command.add_argument
    flag("--host", default=host, help="the address to listen on (default: %(default)s)")
    flag("--port", type=int, default=7860, help="default: %(default)s")
    flag("--public-url", metavar="URL", help="where people reach the app, prefix included")


def _add_assignments(command: argparse.ArgumentParser, name: str, shape: str, does: str) -> None:
    command.add_argument(
        name, metavar=shape, help=does, action="append", default=[], type=_assignment
    )


def _add_column_flag(command: argparse.ArgumentParser) -> None:
    _add_assignments(command, "--column", "FIELD=COLUMN", "correct how a column is read")


def _add_encoding_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--encoding", metavar="NAME", help="the file's encoding, as in cp1252 (default: guessed)"
    )


def _add_replace_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument("--replace", action="store_true", help="write over an existing file")


def _add_serving(commands: _Commands) -> None:
    _add_address_flags(commands.add("serve", "start the app"), host="127.0.0.1")
    demo = commands.add(
        "demo", "prepare a live demo, check it, and open the projector view", study="demo-study"
    )
    _add_address_flags(demo, host="0.0.0.0")


def _add_files(commands: _Commands) -> None:
    importing = commands.add("import", "add questions and labels, creating the study if need be")
    flag = importing.add_argument
    flag("file", nargs="+", metavar="FILE", help="a file or a folder")
    flag("--preview", action="store_true", help="show how the file is read, and import nothing")
    _add_column_flag(importing)
    _add_assignments(importing, "--choice", "VALUE=MEANING", "say what a label means, as in 0=a")
    flag("--skip-bad-rows", action="store_true", help="import the good rows of a broken file")
    _add_encoding_flag(importing)

    export = commands.add(
        "export", "write the current labels; the extension picks the format", "file"
    )
    export.add_argument(
        "--table", choices=TABLES, default="labels", help="what to write (default: labels)"
    )
    _add_replace_flag(export)


def _add_mending(commands: _Commands) -> None:
    commands.add("imports", "list the study's imports")
    undo = commands.add("undo-import", "remove what an import added")
    undo.add_argument("number", metavar="NUMBER", type=int, help="as `imports` lists it")
    undo.add_argument("--preview", action="store_true", help="say what would go, and keep it")

    question = "your id for it, or words that only its prompt has"
    edit = commands.add("edit-question", "reword a prompt or a response; its labels stay with it")
    edit.add_argument("question", metavar="QUESTION", help=question)
    edit.add_argument("text", metavar="TEXT", help="the new wording")
    edit.add_argument(
        "--response", metavar="N", type=int, help="reword this response, counted from 1"
    )
    retire = commands.add("retire-question", "stop asking a question and counting its labels")
    retire.add_argument("question", metavar="QUESTION", help=question)
    retire.add_argument("--restore", action="store_true", help="bring it back")


def _add_learning(commands: _Commands) -> None:
    commands.add("write", "have the model write responses for prompts with fewer than two")
    discover = commands.add("discover", "find the features on which the responses differ")
    discover.add_argument(
        "--second-round",
        action="store_true",
        help="look for names for the tastes that have none",
    )
    commands.add("score", "rate every response on every feature")
    fit = commands.add("fit", "fit and save everybody's profile")
    fit.add_argument(
        "--method", choices=["bayesian", "paper"], help="change the study's fit (at first bayesian)"
    )
    profile = commands.add("profile", "print a person's weights", "name")
    profile.add_argument("--json", action="store_true", help="print JSON")
    predict = commands.add(
        "predict", "print, for each row of a file, the chance that its annotator picks A", "file"
    )
    _add_column_flag(predict)
    _add_encoding_flag(predict)
    evaluate = commands.add("evaluate", "print held-out accuracy beside the baselines")
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    population = commands.add("population", "print what people share, and where they differ")
    population.add_argument("--json", action="store_true", help="print JSON")


def _add_wording_flags(command: argparse.ArgumentParser, required: bool) -> None:
    flag = command.add_argument
    for end in ("low", "high"):
        does = f'its {end} end, in words that complete "Make your answer ..."'
        flag(f"--{end}", metavar="TEXT", required=required, help=does)
    flag("--question", metavar="TEXT", help="what a judge is asked")
    for end in ("low", "high"):
        does = f"a text at its {end} end; repeat the flag to give four or five"
        flag(f"--{end}-example", metavar="TEXT", action="append", help=does)


def _add_features(commands: _Commands) -> None:
    listing = commands.add("features", "list the study's features")
    listing.add_argument("--history", action="store_true", help="list their versions instead")
    add = commands.add("add-feature", "add a feature in plain words", "name")
    _add_wording_flags(add, required=True)
    column = commands.add("add-column-features", "make features of a column of scores or tags")
    column.add_argument("column", metavar="COLUMN", help="its name in the imported file")
    edit = commands.add("edit-feature", "rename or reword a feature", "feature")
    edit.add_argument("--name", metavar="NAME", help="its new name")
    _add_wording_flags(edit, required=False)
    drop = commands.add("drop-feature", "stop using a feature", "feature")
    drop.add_argument("--restore", action="store_true", help="bring it back")
    undo = commands.add("undo-features", "undo the last change to the features")
    undo.add_argument(
        "--to", metavar="VERSION", type=int, help="go back to one that `features --history` lists"
    )


def _add_answering(commands: _Commands) -> None:
    tune = commands.add("tune", "refine the adapter of one person or several")
    tune.add_argument("names", metavar="NAME", nargs="+")
    tune.add_argument(
        "--preset",
        choices=list(PRESETS),
        help="quick, the default, refines the folded adapter; paper starts from the base model",
    )
    commands.add("teach", "teach the study's style model, from which everybody's adapter is folded")
    prompt = commands.add(
        "prompt", "print a system prompt with a person's taste, for any assistant", "name"
    )
    prompt.add_argument("--examples", action="store_true", help="add their favourite responses")
    generate = commands.add("generate", "print a person's answer to a prompt", "name", "prompt")
    generate.add_argument(
        "--route",
        choices=ROUTES,
        help="default: the best that is available",
    )
    download = commands.add(
        "download",
        "write a person's best adapter, model card and profile to a new folder or a .zip",
        "name",
        "path",
    )
    download.add_argument(
        "--merged", action="store_true", help="write a whole model, with a Modelfile for Ollama"
    )
    key = commands.add("key", "print the key that /v1/chat/completions takes")
    key.add_argument(
        "--renew", action="store_true", help="make a new key; the old one stops working"
    )


def _add_benchmark(commands: _Commands) -> None:
    benchmark = commands.add(
        "benchmark", "compare FaST with the alternatives; run it again to resume"
    )
    flag = benchmark.add_argument
    methods = f"predictors, generators, or any of: {', '.join(METHODS)}"
    labels = "the numbers of training labels to try"
    flag("--preset", choices=list(PLANS), help="default: paper on a large GPU, quick elsewhere")
    flag("--methods", metavar="METHOD", nargs="+", default=(), help=methods)
    flag("--labels", metavar="N", nargs="+", default=(), type=int, help=labels)
    flag("--splits", metavar="N", type=int, help="how many random splits")
    flag("--people", metavar="NAME", nargs="+", default=(), help="whom the generators write for")
    flag("--judge", metavar="NAME", help="the model that judges generated answers")
    flag(
        "--personas",
        metavar="FILE",
        help="JSON that describes people, for the oracle and the judge",
    )
    flag("--out", default="benchmark-results", metavar="DIR", help="default: %(default)s")
    _add_replace_flag(benchmark)


def _add_upkeep(commands: _Commands) -> None:
    commands.add(
        "backup", "write the whole study as a new zip file; the app may be running", "file"
    )
    commands.add("restore", "make a study from a backup, in a new folder", "file")
    doctor = commands.add("doctor", "check the device, the models, the disk and the study")
    doctor.add_argument("--speed", action="store_true", help="also time the model, for a minute")
    report = commands.add("report", "write the study as one self-contained HTML file", "file")
    _add_replace_flag(report)


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fast-studio",
        description=(
            "Learn what one person likes from a few dozen clicks, and make a model write that way."
        ),
        epilog=(
            "With no command, the app starts. "
            "Each command runs whichever earlier steps are missing."
        ),
    )
    commands = _Commands(parser)
    _add_serving(commands)
    _add_files(commands)
    _add_mending(commands)
    _add_learning(commands)
    _add_features(commands)
    _add_answering(commands)
    _add_benchmark(commands)
    _add_upkeep(commands)
    return parser
