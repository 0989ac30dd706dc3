"""How often each scorer puts two texts in the known order, and what a model's one-call discovery finds.

Known orders come from the built-in questionnaire's design (model-written, and no part of the catalogue)
and from people's picks in the public sets. Usage: python -m benchmarks.scorers --help
"""

import argparse
import random
import time
from dataclasses import replace

import numpy as np

from annotation.labelling import built_in
from benchmarks.public_data import CREDITS, SETS, records
from fast_core.data import Question, Response, ask, silent
from fast_core.discovery import proposals
from fast_core.features import Feature, catalogue, relevance
from fast_core.models.loaded import Models
from fast_core.scoring import scorers
from fast_core.scoring.measured import MEASURED

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
# factor in the questionnaire: (its high end, the catalogue's feature, the nearest counted feature, its sign)
FACTORS = {
    "tone": ("formal", "Formality", "contractions", -1),
    "depth": ("technical", "Technical depth", "reading_grade", 1),
}
QUALITY = Feature("Quality", "How good is the answer?", "poor and unconvincing", "excellent and convincing")
COUNTED = {feature.measure: feature for feature in MEASURED}
Pairs = list[tuple[Response, Response]]


def designed_pairs(factor: str, high: str, questions: int) -> Pairs:
    pairs = []
    for entry in built_in.questions("everyday")[:questions]:
        ends: dict[bool, list[Response]] = {False: [], True: []}
        for text, style in zip(entry["responses"], entry["styles"], strict=True):
            ends[style[factor] == high].append(Response(ask(entry["prompt"]), text))
        pairs += [(low, top) for low in ends[False] for top in ends[True]]
    return pairs


def picked_pairs(name: str, count: int) -> Pairs:
    picks = [row for row in records(name) if row["choice"] != "tie"]
    return [
        tuple(
            Response(ask(row["prompt"]), row[f"response_{side}"]) for side in ("ba" if row["choice"] == "a" else "ab")
        )
        for row in random.Random(0).sample(picks, count)
    ]


def show(task: str, scorer: str, feature: Feature, pairs: Pairs, models: Models, sign: int = 1) -> None:
    responses = list(dict.fromkeys(response for pair in pairs for response in pair))
    started = time.perf_counter()
    value = dict(zip(responses, sign * scorers.score([feature], responses, models).values[:, 0], strict=True))
    rate = len(responses) / (time.perf_counter() - started)
    right = np.mean([(np.sign(value[high] - value[low]) + 1) / 2 for low, high in pairs])
    print(f"{task:10} {scorer:32} {right:4.0%} of {len(pairs):3} pairs {rate:8.2f} texts/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", help="also run this model as the judge")
    parser.add_argument("--discover", help="also run one-call discovery with this model")
    parser.add_argument("--embedder", default=EMBEDDER)
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--picks", type=int, default=20, help="pairs from each public set")
    options = parser.parse_args()
    models = Models()
    models.embed(options.embedder, ["Load it before the clock starts."], silent)
    print(models.machine, options, CREDITS, sep="\n")
    described = {feature.name: feature for feature in catalogue(options.embedder)}
    if options.judge:
        print(f"catalogue check of the judge: {scorers.check_judge(options.judge, models):.0%}", flush=True)

    tasks: list[tuple[str, Feature, Pairs]] = []
    for factor, (high, name, measure, sign) in FACTORS.items():
        pairs, feature = designed_pairs(factor, high, options.questions), described[name]
        show(high, f"measured, {measure}", COUNTED[measure], pairs, models, sign)
        show(high, "embedding, examples", feature, pairs, models)
        show(high, "embedding, descriptions", replace(feature, low_examples=(), high_examples=()), pairs, models)
        tasks.append((high, feature, pairs))
    for name in SETS:
        pairs = picked_pairs(name, options.picks)
        show(name, "measured, length", COUNTED["length"], pairs, models)
        show(name, "embedding, on topic", relevance(options.embedder), pairs, models)
        show(name, "embedding, specific detail", described["Specific detail"], pairs, models)
        tasks.append((name, QUALITY, pairs))
    if options.judge:
        for task, feature, pairs in tasks:
            show(task, "judge", replace(feature, scorer="judge", model=options.judge), pairs, models)
    if options.discover:
        questions = [Question(ask(q["prompt"]), tuple(q["responses"])) for q in built_in.questions("everyday")]
        started = time.perf_counter()
        found = proposals.from_questions(questions[: options.questions], options.discover, 10, 0, models, silent)
        print(f"one-call discovery, {time.perf_counter() - started:.0f} s:")
        for feature in found:
            print(f"  {feature.name}: {feature.question} [{feature.low} | {feature.high}]")


if __name__ == "__main__":
    main()
