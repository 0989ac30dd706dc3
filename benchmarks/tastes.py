"""Tune five simulated people whose tastes can be counted, and try their adapters on new prompts.

The people pick by a counting rule and the same rule judges the answers, so neither uses the reward
model. It also times the built-in questionnaire's discovery and scoring, and records peak memory.
"""

import random
import tempfile
import time
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np

from annotation import commands
from annotation.answering import adapters
from annotation.answering.answers import DECODING
from annotation.labelling import built_in
from annotation.operations import importing
from annotation.workspace import Workspace
from benchmarks.instruments.memory import peak_memory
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
LABELS = 32
SLIPS = 0.1  # The share of labels that go against the person's rule.
PROMPTS = 20


def label(space: Workspace) -> None:
    """Have each person answer, on some random questions, a pair that their rule can decide."""
    rng = random.Random(0)
    rows = []
    for name, taste in TASTES.items():
        for question in rng.sample(space.study.questionnaire.questions, LABELS):
            pairs = list(combinations(question.responses, 2))
            decidable = [pair for pair in pairs if taste.prefers(*pair) != 0.5]
            pair = rng.choice(decidable or pairs)
            picked = int(taste.prefers(*pair) < 0.5)
            if rng.random() < SLIPS:
                picked = 1 - picked
            rows.append(Row(question.prompt, pair, name, choice="pick", chosen_index=picked))
    importing.add_rows(space.study, space.queues.trails, rows)


def tune(folder: Path) -> dict[str, adapters.Tuning]:
    tunings = {}
    with closing(Workspace(folder, create=True)) as space:
        importing.add_everyday(space.study, space.queues.trails)
        label(space)
        started = time.perf_counter()
        scoring = commands.score(space, space.client())
        seconds = time.perf_counter() - started
        print(f"discovered and scored in {seconds:.0f} s by {scoring.scored_by}", flush=True)
        for name in TASTES:
            started = time.perf_counter()
            person = space.study.person_named(name)
            tuning = commands.start_tuning(space, space.client(), person, "quick").follow(silent)
            heading = f"{name}: {time.perf_counter() - started:.0f} s. {tuning.caption}"
            print(heading, *tuning.rounds, *tuning.warnings, sep="\n  ", flush=True)
            tunings[name] = tuning
    return tunings


def answer(tunings: dict[str, adapters.Tuning]) -> dict[str, list[Sample]]:
    """Answer the unseen prompts as the base model, and with each person's adapter."""
    model = Models().language_model(tunings["brief"].model)
    prompts = built_in.unseen_prompts()
    prompts += [ask(question["prompt"]) for question in built_in.questions("explain")]
    encoded = [model.encode_prompt(prompt) for prompt in prompts[:PROMPTS]]
    loaded = {name: model.load_adapter(Path(tuning.folder)) for name, tuning in tunings.items()}
    answers = {"base": sampling.sample(model, encoded, DECODING, 0)}
    for name, adapter in loaded.items():
        answers[name] = sampling.sample(model, encoded, DECODING, 0, adapter)
    return answers


def describe(name: str, samples: list[Sample]) -> None:
    ended = sum(sample.finished for sample in samples)
    length = np.mean([len(words(sample.text)) for sample in samples])
    heading = f"\n{name}: {length:.0f} words, {ended} of {PROMPTS} end by themselves"
    print(heading, *samples[:3], sep="\n  ")


def judge(samples: list[Sample], base: list[Sample]) -> None:
    for name, taste in TASTES.items():
        pairs = zip(samples, base, strict=True)
        wins = sum(taste.prefers(tuned.text, untuned.text) for tuned, untuned in pairs)
        rate = win_rate(wins, PROMPTS)
        interval = f"{rate.low:.0%} to {rate.high:.0%}"
        print(f"  beats the base model for {name}: {rate.value:.1%} ({interval})")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with peak_memory() as peak:
            tunings = tune(Path(folder))
        print(f"peak memory of all processes: {peak() / 1e9:.1f} GB")
        answers = answer(tunings)
    describe("base", answers["base"])
    for name in TASTES:
        describe(name, answers[name])
        judge(answers[name], answers["base"])


if __name__ == "__main__":
    main()
