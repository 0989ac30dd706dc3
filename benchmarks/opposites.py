"""Tune two simulated people with opposite tastes, and check their adapters on unseen prompts.

The people pick by word count and the check counts words, so neither uses the reward model. It also
times the built-in questionnaire's discovery and scoring, and records peak memory.
"""

import random
import tempfile
import time
from importlib.resources import files
from itertools import combinations
from pathlib import Path

from annotation import Studio, transfer
from annotation.workspace import Workspace
from benchmarks.memory import peak_memory
from fast_core.data import Row
from fast_core.measured import repetition, words

LABELS, SLIPS = 32, 0.1


def seed_study(folder: Path) -> None:
    space = Workspace(folder, create=True)
    transfer.add_built_in(space)
    rng, rows = random.Random(0), []
    for name, sign in (("brief", -1), ("thorough", 1)):
        for question in rng.sample(space.questionnaire.questions, LABELS):
            pair = rng.choice(list(combinations(question.responses, 2)))
            picked = int(sign * (len(words(pair[1])) - len(words(pair[0]))) > 0) ^ (rng.random() < SLIPS)
            rows.append(Row(question.prompt, pair, name, "pick", picked))
    transfer.add_rows(space, rows)
    space.close()


def main() -> None:
    prompts = files("assets").joinpath("questionnaires/everyday-unseen.txt").read_text("utf-8").splitlines()[:10]
    with tempfile.TemporaryDirectory() as folder, peak_memory() as peak:
        seed_study(Path(folder))
        with Studio(folder) as studio:
            started = time.perf_counter()
            scored_by = studio.score().scored_by
            print(f"discovered and scored in {time.perf_counter() - started:.0f} s by {scored_by}", flush=True)
            for name in ("brief", "thorough"):
                started = time.perf_counter()
                tuning = studio.tune(name, "quick")
                print(
                    f"{name}: {time.perf_counter() - started:.0f} s. {tuning.caption}",
                    *tuning.rounds,
                    sep="\n  ",
                    flush=True,
                )
            right = ended = loops = 0
            for prompt in prompts:
                brief, thorough = (studio.generate(name, prompt, "adapter") for name in ("brief", "thorough"))
                sizes = len(words(brief.text)), len(words(thorough.text))
                right += sizes[0] < sizes[1]
                ended += brief.finished + thorough.finished
                loops += sum(repetition(words(answer.text)) > 0.2 for answer in (brief, thorough))
                print(f"\n{prompt} {sizes}\n  brief: {brief.text!r}\n  thorough: {thorough.text!r}", flush=True)
        print(f"\nright way round: {right} of {len(prompts)}; ended by themselves: {ended} of {2 * len(prompts)}")
        print(f"repetitive: {loops}; peak memory of all processes: {peak() / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
