"""Held-out accuracy on the public label sets with default settings, as `evaluate` prints it.

The defaults were chosen on half of each set's groups. `--untouched` keeps only the other half.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from annotation import Studio, importing
from annotation.cli import terminal
from annotation.runtime.client import Options
from annotation.workspace import Workspace
from benchmarks.instruments import public_data
from fast_core.data import content_id
from fast_core.evaluation.accuracy import METHODS, SIZES, Result
from storage.files import read_rows


def evaluate(name: str, flags: argparse.Namespace) -> list[Result]:
    rows = read_rows(public_data.path(name)).rows
    if flags.untouched:
        rows = tuple(row for row in rows if content_id(row.group) % 2)
    options = Options(embedder=flags.embedder)
    results: list[Result] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Workspace(Path(folder), options, create=True)) as space,
    ):
        importing.add_rows(space, rows)
        for seed in range(flags.seeds):
            space.study.change_settings(seed=seed)
            space.analyse(space.client())
            started = time.perf_counter()
            evaluation = Studio.within(space).evaluate()
            seconds = time.perf_counter() - started
            print(f"\n{name}, in {seconds:.1f} s\n{terminal.accuracies(evaluation)}", flush=True)
            results += evaluation.results
        if flags.population:
            print(terminal.population(Studio.within(space).population()), flush=True)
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
    parser.add_argument("--untouched", action="store_true")
    parser.add_argument("--population", action="store_true", help="print each set's findings too")
    parser.add_argument("--embedder")
    parser.add_argument(
        "--seeds", type=int, default=1, help="average over so many draws of the five splits"
    )
    flags = parser.parse_args()
    threadpool_limits(1)
    print(public_data.CREDITS)
    by_set = {name: evaluate(name, flags) for name in public_data.SETS}
    pooled = []
    for name, results in by_set.items():
        summarise(name, results)
        pooled += results
    summarise("the three sets", pooled)


if __name__ == "__main__":
    main()
