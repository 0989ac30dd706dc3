"""Held-out accuracy on the public label sets, with default settings: what `evaluate` prints, side by side.

The defaults were chosen on half of each set's groups. `--untouched` keeps only the other half.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from annotation import Studio, terminal
from benchmarks.public_data import CREDITS, SETS, records
from fast_core.data import content_id
from fast_core.evaluation import METHODS, SIZES
from storage.files import write_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--untouched", action="store_true")
    parser.add_argument("--second-round", action="store_true", help="run it first, and so again inside each split")
    parser.add_argument("--embedder")
    options = parser.parse_args()
    threadpool_limits(1)
    print(CREDITS)
    results = []
    for name in SETS:
        with (
            tempfile.TemporaryDirectory() as folder,
            Studio(Path(folder, "study"), embedder=options.embedder) as studio,
        ):
            rows = [row for row in records(name) if not options.untouched or content_id(row["group"]) % 2]
            write_records(Path(folder, "rows.jsonl"), rows)
            studio.import_file(Path(folder, "rows.jsonl"))
            if options.second_round:
                print(*studio.discover(second_round=True).notes)
            evaluation = studio.evaluate()
        print(f"\n{name}\n{terminal.evaluation(evaluation)}", flush=True)
        results += evaluation.results
    print("\nMean of the sets: accuracy in per cent (log loss) at", ", ".join(map(str, SIZES)), "labels")
    for method in METHODS:
        cells = (
            np.mean(
                [(100 * r.accuracy.value, r.log_loss.value) for r in results if (r.method, r.labels) == (method, size)],
                axis=0,
            )
            for size in SIZES
        )
        print(f"{method:26}", *(f"{accuracy:.1f} ({loss:.3f})" for accuracy, loss in cells), sep="  ")


if __name__ == "__main__":
    main()
