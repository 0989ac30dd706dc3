"""How soon the CPU's default model starts an answer, in how much memory, and how fast it runs.

Its speed is set beside llama.cpp's own server on the same file, in turns: the wheel's with its
default settings, and any `llama-server` on the PATH.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from annotation.answering import answers
from annotation.answering.answers import Answerer
from annotation.answering.writing import Writing
from annotation.runtime import tasks
from annotation.workspace import Workspace
from benchmarks import llama_server, tastes
from benchmarks.instruments import facts
from benchmarks.instruments.memory import peak_memory
from fast_core.data import Decoding, Drafts, Progress, Prompt, ask
from fast_core.models.downloading import GRANITE
from fast_core.models.llama_cpp import PLAIN_SYSTEM

ROUNDS = 3
WRITTEN_TOKENS = 48
WHEELS_SERVER = """
import sys, time, xllamacpp
parameters = xllamacpp.CommonParams()
parameters.model.path, parameters.port, parameters.n_ctx = sys.argv[1], int(sys.argv[-1]), 8192
server = xllamacpp.Server(parameters)
time.sleep(1e6)
"""
# Given a prompt and a number of tokens, it returns when the first token came and when the last.
Timer = Callable[[Prompt, int], tuple[float, float]]


def first_words(space: Workspace) -> list[float]:
    """Each of eight people opens the Ask page, and then asks a question of their own."""
    waits = []
    for name, question in zip(tastes.rules(), facts.TEST, strict=False):
        person = space.study.person_named(name)
        answers.read_ahead(space, person)
        started = time.perf_counter()
        with closing(
            answers.streamed(space, person, partial(Answerer.compare, prompt=ask(question)))
        ) as events:
            next(one for one in events if isinstance(one, Writing) and one.answers[0].text)
            waits.append(time.perf_counter() - started)
        time.sleep(2)  # For the abandoned answers to stop.
    return waits


def time_ours(space: Workspace, prompt: Prompt, tokens: int) -> tuple[float, float]:
    started = time.perf_counter()
    times = []

    def note(progress: Progress) -> None:
        if isinstance(progress, Drafts):
            times.append(time.perf_counter() - started)

    space.client(note).run(tasks.Write(GRANITE.name, [(prompt, None)], Decoding(tokens), 0))
    return times[0], time.perf_counter() - started


def time_theirs(url: str, prompt: Prompt, tokens: int) -> tuple[float, float]:
    turns = [{"role": turn.role, "content": turn.content} for turn in (PLAIN_SYSTEM, *prompt)]
    request = {"messages": turns, "max_tokens": tokens, "stream": True}
    started = time.perf_counter()
    with httpx.stream(
        "POST", f"{url}/v1/chat/completions", json=request, timeout=600, trust_env=False
    ) as reply:
        times = [
            time.perf_counter() - started for line in reply.iter_lines() if '"content":"' in line
        ]
    return times[0], times[-1]


def compare_speeds(space: Workspace) -> None:
    file = str(GRANITE.on_disk())
    commands = {"the wheel's server": [sys.executable, "-c", WHEELS_SERVER, file]}
    if llama_server.PROGRAM:
        commands["llama-server"] = [llama_server.PROGRAM, "--model", file, "--ctx-size", "8192"]
    with ExitStack() as servers:
        timers: dict[str, Timer] = {"ours": partial(time_ours, space)}
        for name, command in commands.items():
            timers[name] = partial(time_theirs, servers.enter_context(llama_server.serve(command)))
        speeds: dict[str, list[tuple[float, float]]] = {name: [] for name in timers}
        for number in range(ROUNDS):
            questions = " ".join(list(facts.DEVELOPMENT)[10 * number : 10 * number + 10])
            prompt = ask(f"{questions} Answer each at length.")
            length, _ = space.client().run(tasks.MeasurePrompt(GRANITE.name, prompt, 0))
            for name, timer in timers.items():
                timer(ask("Hello."), 1)  # So that each has read the system turn, and no more.
                first, last = timer(prompt, WRITTEN_TOKENS)
                speeds[name].append((length / first, (WRITTEN_TOKENS - 1) / (last - first)))
    for name, runs in speeds.items():
        reading, decoding = np.median(runs, axis=0)
        print(f"{name}: reads {reading:.1f} and decodes {decoding:.1f} tokens a second")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Workspace(Path(folder), create=True)) as space,
    ):
        client = space.client()
        assert client.model == GRANITE.name, "This machine has another default model."
        with peak_memory() as peak:
            tastes.label(space)
            space.analyse(client)
            client.run(tasks.MeasureContext(client.model))
            waits = first_words(space)
        print(f"{client.model_and_device}, all processes in {peak() / 1e9:.1f} GB")
        print(f"first word: median {np.median(waits):.1f} s, slowest {max(waits):.1f}", flush=True)
        compare_speeds(space)


if __name__ == "__main__":
    main()
