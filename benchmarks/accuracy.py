"""Held-out accuracy on the public label sets, with default settings: what `evaluate` prints, side by side.

The defaults were chosen on half of each set's groups. `--untouched` keeps only the other half.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from annotation import terminal
from annotation.learning import evaluating, feature_sets
from annotation.operations import transfer
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from benchmarks.public_data import CREDITS, SETS, path
from fast_core.data import content_id
from fast_core.evaluation.accuracy import METHODS, SIZES, Result
from storage.files import read_rows


def evaluate(name: str, options: argparse.Namespace) -> Iterator[Result]:
    models = Options(embedder=options.embedder)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Workspace(Path(folder), models, create=True)) as space,
    ):
        rows = read_rows(path(name)).rows
        transfer.add_rows(
            space, [row for row in rows if not options.untouched or content_id(row.group) % 2]
        )
        if options.second_round:
            print(*feature_sets.discover_again(space.work()).notes)
        for seed in range(options.seeds):
            space.change_settings(seed=seed)
            evaluation = evaluating.evaluate(space.work())
            print(f"\n{name}\n{terminal.evaluation(evaluation)}", flush=True)
            yield from evaluation.results


def summarise(title: str, results: list[Result]) -> None:
    print(
        f"\nMean on {title}: accuracy in per cent (log loss) at",
        ", ".join(map(str, SIZES)),
        "labels",
    )
    for method in METHODS:
        cells = []
        for size in SIZES:
            alike = [
                result for result in results if (result.method, result.labels) == (method, size)
            ]
            accuracy, loss = np.mean(
                [(result.accuracy.value, result.log_loss.value) for result in alike], axis=0
            )
            cells.append(f"{100 * accuracy:.1f} ({loss:.3f})")
        print(f"{method:26}", *cells, sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--untouched", action="store_true")
    parser.add_argument(
        "--second-round", action="store_true", help="run it first, and so again inside each split"
    )
    parser.add_argument("--embedder")
    parser.add_argument(
        "--seeds", type=int, default=1, help="average over so many draws of the five splits"
    )
    options = parser.parse_args()
    threadpool_limits(1)
    print(CREDITS)
    results = {name: list(evaluate(name, options)) for name in SETS}
    for name, own in results.items():
        summarise(name, own)
    summarise("the three sets", [result for own in results.values() for result in own])


if __name__ == "__main__":
    main()
