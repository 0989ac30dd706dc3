"""Tune five simulated people whose tastes can be counted, and check their adapters on unseen prompts.

The people pick by a counting rule and the same rule judges the answers, so neither uses the reward model.
It also times the built-in questionnaire's discovery and scoring, and records peak memory.
"""

import random
import tempfile
import time
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np

from annotation.answering import adapters
from annotation.answering.answers import DECODING
from annotation.labelling import built_in, people
from annotation.learning import steps
from annotation.operations import transfer
from annotation.workspace import Workspace
from benchmarks.memory import peak_memory
from fast_core.data import Row, Sample, ask, silent
from fast_core.evaluation.checks import win_rate
from fast_core.evaluation.comparison.personas import Persona
from fast_core.models import sampling
from fast_core.models.loaded import Models
from fast_core.text import words

TASTES = {
    "brief": Persona(counts={"words": -1}),
    "lists": Persona(counts={"list items": 1}),
    "chatty": Persona(counts={"chatty words": 1}),
    "plain words": Persona(counts={"long words": -1}),
    "thorough": Persona(counts={"words": 1}),
}
LABELS, SLIPS, PROMPTS = 32, 0.1, 20


def label(space: Workspace) -> None:
    """Each person answers a pair that their rule can decide, on each of some random questions."""
    rng, rows = random.Random(0), []
    for name, taste in TASTES.items():
        for question in rng.sample(space.questionnaire.questions, LABELS):
            pairs = list(combinations(question.responses, 2))
            pair = rng.choice([pair for pair in pairs if taste.prefers(*pair) != 0.5] or pairs)
            picked = int(taste.prefers(*pair) < 0.5) ^ (rng.random() < SLIPS)
            rows.append(Row(question.prompt, pair, name, "pick", picked))
    transfer.add_rows(space, rows)


def tune(folder: Path) -> dict[str, adapters.Tuning]:
    tunings = {}
    with closing(Workspace(folder, create=True)) as space:
        transfer.add_built_in(space)
        label(space)
        started = time.perf_counter()
        scored_by = steps.score(space.work()).scored_by
        print(
            f"discovered and scored in {time.perf_counter() - started:.0f} s by {scored_by}",
            flush=True,
        )
        for name in TASTES:
            started = time.perf_counter()
            tuning = tunings[name] = adapters.start(
                space.work(), people.find(space, name), "quick"
            ).follow(silent)
            took = f"{name}: {time.perf_counter() - started:.0f} s. {tuning.caption}"
            print(took, *tuning.rounds, *tuning.warnings, sep="\n  ", flush=True)
    return tunings


def answer(tunings: dict[str, adapters.Tuning]) -> dict[str, list[Sample]]:
    model = Models().language_model(tunings["brief"].model)
    prompts = built_in.unseen_prompts() + [
        ask(question["prompt"]) for question in built_in.questions("explain")
    ]
    requests = [model.encode_prompt(prompt) for prompt in prompts[:PROMPTS]]
    loaded = {"base": None} | {
        name: model.load_adapter(Path(tuning.folder)) for name, tuning in tunings.items()
    }
    return {
        name: sampling.sample(model, requests, DECODING, 0, adapter)
        for name, adapter in loaded.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with peak_memory() as peak:
            tunings = tune(Path(folder))
        print(f"peak memory of all processes: {peak() / 1e9:.1f} GB")
        answers = answer(tunings)
    for name, own in answers.items():
        ended, size = (
            sum(sample.finished for sample in own),
            np.mean([len(words(sample.text)) for sample in own]),
        )
        print(
            f"\n{name}: {size:.0f} words, {ended} of {PROMPTS} end by themselves",
            *own[:3],
            sep="\n  ",
        )
        for judge, taste in TASTES.items() if name in TASTES else ():
            won = sum(
                taste.prefers(a.text, b.text) for a, b in zip(own, answers["base"], strict=True)
            )
            wins = win_rate(won, PROMPTS)
            print(
                f"  beats the base model for {judge}: {wins.value:.1%} ({wins.low:.0%} to {wins.high:.0%})"
            )


if __name__ == "__main__":
    main()
