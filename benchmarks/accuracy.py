"""Held-out accuracy on the public sets in which people judge quality, with the default settings.

The defaults were chosen on half of each set's groups. Only the other half's labels are used here.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from annotation.cli import terminal
from annotation.learning import evaluating
from benchmarks.instruments import public_data
from benchmarks.instruments.studies import opened
from fast_core.data import content_id
from fast_core.evaluation.accuracy import METHODS, SIZES, Result
from storage.files import read_rows


def evaluate(name: str, studies: Path, seeds: int) -> list[Result]:
    with opened(studies, name, read_rows(public_data.path(name)).rows) as space:
        client = space.client()
        analysis = space.analyse(client)
        questionnaire = analysis.scored.questionnaire
        untouched = np.array([content_id(group) % 2 == 1 for group in questionnaire.group_names])
        choices = analysis.choices[untouched[questionnaire.owner[analysis.choices.shown[:, 0]]]]
        results: list[Result] = []
        for seed in range(seeds):
            half = replace(analysis, choices=choices, seed=seed)
            evaluation = evaluating.evaluate(space.study, client, half)
            print(f"\n{name}\n{terminal.accuracies(evaluation)}", flush=True)
            results += evaluation.results
    return results


def summarise(title: str, results: list[Result]) -> None:
    sizes = ", ".join(map(str, SIZES))
    print(f"\nMean on {title}: accuracy in per cent (log loss) at {sizes} labels")
    for method in METHODS:
        cells = []
        for size in SIZES:
            runs = [run for run in results if run.method == method and run.labels == size]
            accuracy = np.mean([run.accuracy.value for run in runs])
            log_loss = np.mean([run.log_loss.value for run in runs])
            cells.append(f"{100 * accuracy:.1f} ({log_loss:.3f})")
        print(f"{method:26}", *cells, sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=Path, default=Path("benchmark-studies"), help="kept here")
    parser.add_argument("--seeds", type=int, default=3, help="draws of the five splits")
    flags = parser.parse_args()
    threadpool_limits(1)
    print(public_data.CREDITS)
    by_set = {name: evaluate(name, flags.studies, flags.seeds) for name in public_data.SETS}
    pooled = []
    for name, results in by_set.items():
        summarise(name, results)
        pooled += results
    summarise("the three sets", pooled)


if __name__ == "__main__":
    main()
