"""How often each scorer puts two texts in the known order.

Known orders come from the built-in questionnaire's design (model-written, and no part of the
catalogue) and from people's picks in the public sets. Usage: python -m benchmarks.scorers --help
"""

import argparse
import itertools
import random
import time
from dataclasses import replace

import numpy as np

from annotation.learning import built_in
from benchmarks.instruments.public_data import CREDITS, SETS, records
from fast_core.data import Question, Response, ask, silent
from fast_core.discovery import first_round
from fast_core.features import Feature, catalogue, relevance
from fast_core.scoring import judge_check, scorers
from fast_core.scoring.local_backend import LocalBackend
from fast_core.scoring.measured import MEASURED

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
# For each factor in the questionnaire's design: its high end, the catalogue's feature, and the
# counted one.
FACTORS = {
    "tone": ("formal", "Formality", "formality"),
    "depth": ("technical", "Technical depth", "technical"),
}
QUALITY = Feature(
    "Quality", "How good is the answer?", "poor and unconvincing", "excellent and convincing"
)
COUNTED = {feature.measure: feature for feature in MEASURED}
Pairs = list[tuple[Response, Response]]  # Each is (low, high).


def designed_pairs(factor: str, high: str, questions: int) -> Pairs:
    """Pairs of responses that the built-in questionnaire's design puts at two ends of a factor."""
    pairs: Pairs = []
    for question in built_in.questions("everyday")[:questions]:
        lows: list[Response] = []
        highs: list[Response] = []
        for text, style in zip(question["responses"], question["styles"], strict=True):
            end = highs if style[factor] == high else lows
            end.append(Response(ask(question["prompt"]), text))
        pairs += itertools.product(lows, highs)
    return pairs


def picked_pairs(name: str, count: int) -> Pairs:
    """Pairs of a rejected and a picked response from a public set."""
    picks = [row for row in records(name) if row["choice"] != "tie"]
    pairs = []
    for row in random.Random(0).sample(picks, count):
        a = Response(ask(row["prompt"]), row["response_a"])
        b = Response(ask(row["prompt"]), row["response_b"])
        pairs.append((b, a) if row["choice"] == "a" else (a, b))
    return pairs


def show(task: str, scorer: str, feature: Feature, pairs: Pairs, backend: LocalBackend) -> None:
    """Print the share of pairs that the feature puts in order, and how fast it is scored."""
    responses = list(dict.fromkeys(itertools.chain.from_iterable(pairs)))
    started = time.perf_counter()
    scores = scorers.score([feature], responses, backend).values[:, 0]
    speed = len(responses) / (time.perf_counter() - started)
    score_of = dict(zip(responses, scores, strict=True))
    right = np.mean([(np.sign(score_of[high] - score_of[low]) + 1) / 2 for low, high in pairs])
    result = f"{right:4.0%} of {len(pairs):3} pairs {speed:8.2f} texts/s"
    print(f"{task:10} {scorer:32} {result}", flush=True)


def everyday() -> list[Question]:
    return [Question(row.prompt, row.responses) for row in built_in.unlabelled_rows("everyday")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", help="also run this model as the judge")
    parser.add_argument("--embedder", default=EMBEDDER)
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--picks", type=int, default=20, help="pairs from each public set")
    options = parser.parse_args()
    backend = LocalBackend()
    backend.embed(options.embedder, ["Load it before the clock starts."], silent)
    print(backend.models.machine, options, CREDITS, sep="\n")
    described = {feature.name: feature for feature in catalogue(options.embedder)}
    if options.judge:
        responses, owner = first_round.flatten(everyday())
        check = judge_check.check_judge(options.judge, responses, owner, backend)
        print(f"the judge put {check}; it passes the app's check: {check.passed}", flush=True)

    tasks: list[tuple[str, Feature, Pairs]] = []
    for factor, (high, name, measure) in FACTORS.items():
        pairs = designed_pairs(factor, high, options.questions)
        feature = described[name]
        without_examples = replace(feature, low_examples=(), high_examples=())
        show(high, f"measured, {measure}", COUNTED[measure], pairs, backend)
        show(high, "embedding, examples", feature, pairs, backend)
        show(high, "embedding, descriptions", without_examples, pairs, backend)
        by_words = replace(without_examples, scorer="entailment", model=scorers.ENTAILMENT_MODEL)
        show(high, "entailment", by_words, pairs, backend)
        tasks.append((high, feature, pairs))
    for name in SETS:
        pairs = picked_pairs(name, options.picks)
        show(name, "measured, length", COUNTED["length"], pairs, backend)
        show(name, "embedding, on topic", relevance(options.embedder), pairs, backend)
        show(name, "embedding, specific detail", described["Specific detail"], pairs, backend)
        tasks.append((name, QUALITY, pairs))
    if options.judge:
        for task, feature, pairs in tasks:
            judged = replace(feature, scorer="judge", model=options.judge)
            show(task, "judge", judged, pairs, backend)


if __name__ == "__main__":
    main()
