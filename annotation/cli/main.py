"""Parse the command line and run it. Results go to standard output, and notes to standard error."""

import argparse
import io
import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields
from pathlib import Path

from threadpoolctl import threadpool_limits

from annotation import Studio
from annotation.cli import terminal
from annotation.cli.commands import COMMANDS, Flag, argument, choice
from annotation.cli.terminal import note, say
from annotation.runtime.options import SCORERS, Options
from fast_core.errors import StudioError
from fast_core.models.engine import KEY_VARIABLE

MODEL_FLAGS = [
    argument("--model", "language model: a hub name or a folder", "NAME"),
    argument("--embedder", "sentence-transformer for newly discovered features", "NAME"),
    choice("--scorer", SCORERS, "what rates features that are discovered or added"),
    choice("--discovery", ["catalogue", "model"], "what proposes features"),
    argument("--server", f"an OpenAI-compatible API; its key is in {KEY_VARIABLE}", "URL"),
    argument("--server-model", "the server's model: it discovers, judges, samples", "NAME"),
    argument("--ray", "run the models on this Ray cluster", "ADDRESS"),
]


def _origin(text: str) -> str:
    """An origin as a browser sends it."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is no origin. Write one like https://example.org"
        )
    return text.rstrip("/").lower()


def _address_flags(host: str) -> list[Flag]:
    return [
        argument("--host", "the address to listen on (default: %(default)s)", "HOST", default=host),
        argument("--port", "default: %(default)s", "PORT", type=int, default=7860),
        argument("--public-url", "where people reach the app, prefix included", "URL"),
        argument(
            "--allow-origin",
            "a site whose scripts may call /v1; repeat it for more",
            "ORIGIN",
            action="append",
            default=[],
            type=_origin,
        ),
    ]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fast-studio",
        description="Learn what one person likes from a few clicks, and make a model write so.",
        epilog="With no command, the app starts. A command runs any earlier step that is missing.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, does: str, flags: Sequence[Flag], study: str = "study") -> None:
        command = commands.add_parser(name, help=does, description=f"{does[0].upper()}{does[1:]}.")
        folder = argument(
            "--study", "the study's folder (default: %(default)s)", "DIR", default=study
        )
        for flag, settings in [*flags, folder]:
            command.add_argument(flag, **settings)
        models = command.add_argument_group("models, by default chosen to suit this machine")
        for flag, settings in MODEL_FLAGS:
            models.add_argument(flag, **settings)

    add("serve", "start the app", _address_flags("127.0.0.1"))
    demo = "prepare a live demo, check it, and open the projector view"
    add("demo", demo, _address_flags("0.0.0.0"), study="demo-study")
    for name, command in COMMANDS.items():
        add(name, command.does, command.flags)
    return parser


def _run(flags: Namespace) -> None:
    model_flags = {field.name: getattr(flags, field.name) for field in fields(Options)}
    model_flags["server_model"] = flags.server_model
    if flags.command in ("serve", "demo"):
        from annotation.cli.serving import serve  # Gradio takes seconds to load.

        serve(
            Path(flags.study),
            Options.from_flags(**model_flags),
            host=flags.host,
            port=flags.port,
            public_url=flags.public_url,
            origins=flags.allow_origin,
            is_demo=flags.command == "demo",
        )
        return
    with (
        closing(terminal.ProgressBar()) as bar,
        Studio(flags.study, **model_flags, progress=bar) as studio,
    ):
        output = COMMANDS[flags.command].run(studio, flags)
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
    flags = _parser().parse_args(words)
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
