"""Every GPU test and benchmark, in one command that needs no model hub and none of the web packages."""

import subprocess
import sys
from pathlib import Path

import torch

# The fixtures above tests/fast_core open studies and pages, which these tests do without.
TESTS = ["pytest", "--confcutdir=tests/fast_core", "tests/fast_core/test_packing.py", "-k", "not real"]
BENCHMARKS = ["benchmarks.paired", "--random-4b", "judge", "server", "scale", "rft", "people", "paper"]


def main() -> int:
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device here.")
        return 0
    root = Path(__file__).parents[1]
    return max(abs(subprocess.call([sys.executable, "-m", *words], cwd=root)) for words in (TESTS, BENCHMARKS))


if __name__ == "__main__":
    sys.exit(main())
