"""Personal answers for eight simulated people, one at each end of the questionnaire's four factors.

The people pick by a rule, and a counting rule judges the answers, so neither uses the reward. Each
question also has a fact that its answer should hold. Answers are kept in the folder, so a run can
be stopped and taken up again, and its texts read.
"""

import argparse
import json
import random
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from annotation import Studio, importing
from annotation.answering import answers
from annotation.answering.answers import ROUTES
from annotation.learning import built_in
from annotation.runtime import tasks
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from benchmarks.instruments import facts
from fast_core.comparison.judging import COUNTS
from fast_core.data import Row, ask
from fast_core.evaluation.checks import win_rate
from fast_core.reward.farm import Choices
from fast_core.text import words

# The questionnaire's designed factors: a person for each end, and what the first has more of.
FACTORS = {
    "length": ("long", "short", "words"),
    "structure": ("list", "prose", "list items"),
    "tone": ("casual", "formal", "chatty words"),
    "depth": ("technical", "plain", "long words"),
}
LABELS = 16
BASE = "base"  # In a person's place, for the ordinary answers.
ASKED_AT_ONCE = 8

Rule = Callable[[str, str], float]  # 1 if the first text is preferred, 0 if the second, else ½.


def rules() -> dict[str, Rule]:
    designed: dict[str, dict[str, str]] = {}
    for question in built_in.questions("everyday"):
        designed.update(zip(question["responses"], question["styles"], strict=True))

    def liking(factor: str, end: str) -> Rule:
        return lambda one, other: (
            (1 + (designed[one][factor] == end) - (designed[other][factor] == end)) / 2
        )

    return {end: liking(factor, end) for factor, (*ends, _) in FACTORS.items() for end in ends}


def picks(space: Workspace, prefers: Rule, slips: float, rng: random.Random) -> list[Row]:
    """Answer, on some random questions, a pair that the rule can decide."""
    rows = []
    for question in rng.sample(space.study.questionnaire.questions, LABELS):
        pairs = list(combinations(question.responses, 2))
        decidable = [pair for pair in pairs if prefers(*pair) != 0.5]
        pair = rng.choice(decidable or pairs)
        picked = int(prefers(*pair) < 0.5)
        if rng.random() < slips:
            picked = 1 - picked
        rows.append(Row(question.prompt, pair, choice="pick", chosen_index=picked))
    return rows


def label(space: Workspace) -> None:
    """Nobody slips here, so that the answers measure the route and not one profile's luck."""
    importing.add_everyday(space)
    rng = random.Random(0)
    rows = []
    for name, prefers in rules().items():
        rows += [replace(row, annotator=name) for row in picks(space, prefers, 0, rng)]
    importing.add_rows(space, rows)


def count_clear_tastes(space: Workspace) -> None:
    """Print how often a study's first person is found to have a clear taste."""
    scored = space.analyse(space.client()).scored
    row_of = {response.text: row for row, response in enumerate(scored.questionnaire.responses)}
    numbers = np.arange(LABELS)
    rng = random.Random(1)

    def is_clear(prefers: Rule, slips: float) -> bool:
        rows = picks(space, prefers, slips, rng)
        choices = Choices(
            shown=np.array([[row_of[text] for text in row.responses] for row in rows]),
            chosen=np.array([row.chosen_index for row in rows]),
            person=np.zeros(LABELS, int),
            group=numbers,
            unbiased=np.ones(LABELS, bool),
            label=numbers,
        )
        return bool(scored.likings(choices))

    for slips in (0, 0.1, 0.5):
        clear = [is_clear(prefers, slips) for prefers in rules().values() for _ in range(30)]
        print(f"a clear taste, with {slips:.0%} of labels wrong: {share(sum(clear), len(clear))}%")


def write(space: Workspace, name: str, route: str | None, questions: Sequence[str]) -> list[str]:
    """One person's answers, as `generate` gives them, or the ordinary ones."""
    client = space.client()

    def answer(question: str) -> str:
        if name != BASE:
            return Studio.within(space).generate(name, question, route).text
        requests = [(ask(question), None)]
        seed = space.study.settings.seed
        task = tasks.Write(client.model, requests, answers.DECODING, seed, client.engine.most_rows)
        return client.run(task)[0].text

    with ThreadPoolExecutor(ASKED_AT_ONCE) as threads:
        return list(threads.map(answer, questions))


def share(hits: float, count: int) -> str:
    rate = win_rate(hits, count)
    return f"{100 * rate.value:.0f} ({100 * rate.low:.0f} to {100 * rate.high:.0f})"


def summarise(written: dict[str, list[str]], patterns: Sequence[str]) -> None:
    count = len(patterns)
    held = {}
    for name, texts in written.items():
        held[name] = sum(
            bool(re.search(pattern, text, re.I))
            for pattern, text in zip(patterns, texts, strict=True)
        )
        length = np.mean([len(words(text)) for text in texts])
        print(f"{name}: the fact in {held[name]} of {count}, {length:.0f} words")
    personal = [hits for name, hits in held.items() if name != BASE]
    print(f"the fact in {share(sum(personal), count * len(personal))}% of personal answers")
    for factor, (more, less, measure) in FACTORS.items():
        pairs = zip(written[more], written[less], strict=True)
        right = sum(COUNTS[measure](one) > COUNTS[measure](other) for one, other in pairs)
        print(f"opposite ends of {factor}: {right} of {count} differ the right way")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the study and the answers")
    parser.add_argument("--route", choices=ROUTES, help="by default, the best available")
    parser.add_argument("--model")
    parser.add_argument("--questions", type=int, help="ask only the first so many")
    parser.add_argument("--development", action="store_true", help="use the other questions")
    flags = parser.parse_args()
    every = facts.DEVELOPMENT if flags.development else facts.TEST
    questions = dict(list(every.items())[: flags.questions])
    out = flags.folder / ("development" if flags.development else "test") / (flags.route or "best")
    out.mkdir(parents=True, exist_ok=True)

    written = {}
    with closing(Workspace(flags.folder / "study", Options(flags.model), create=True)) as space:
        label(space)
        analysis = space.analyse(space.client())
        print(f"{space.client().model_and_device}; scored by {analysis.scored.scored_by}")
        for person in analysis.labelled_people:
            taste = space.fitted(person).taste
            print(f"  {person.name}: {'; '.join(taste.preferences) if taste else 'no clear taste'}")
        count_clear_tastes(space)
        if flags.route == "adapter":
            Studio.within(space).teach()
        for name in [BASE, *rules()]:
            file = out / f"{name}.json"
            texts = json.loads(file.read_text()) if file.exists() else []
            if unanswered := list(questions)[len(texts) :]:
                print(f"writing for {name}", flush=True)
                texts += write(space, name, flags.route, unanswered)
                file.write_text(json.dumps(texts, indent=1))
            written[name] = texts[: len(questions)]
    summarise(written, list(questions.values()))


if __name__ == "__main__":
    main()
