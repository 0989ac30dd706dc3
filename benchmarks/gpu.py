"""Every GPU test and benchmark, in one command that needs no model hub and no web packages."""

import subprocess
import sys
from pathlib import Path

import torch

# The fixtures above tests/fast_core open studies and pages, which these tests do without.
TESTS = [
    "pytest",
    "--confcutdir=tests/fast_core",
    "tests/fast_core/models/test_packing.py",
    "-k",
    "not real",
]
PARTS = ["judge", "server", "scale", "rft", "people", "paper"]
BENCHMARKS = ["benchmarks.paired", "--random-4b", *PARTS]


def main() -> int:
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device here.")
        return 0
    root = Path(__file__).parents[1]
    tests_status = subprocess.call([sys.executable, "-m", *TESTS], cwd=root)
    benchmarks_status = subprocess.call([sys.executable, "-m", *BENCHMARKS], cwd=root)
    return abs(tests_status or benchmarks_status)


if __name__ == "__main__":
    sys.exit(main())
