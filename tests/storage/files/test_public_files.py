"""Real files, which are kept beside the repository and not in it."""

from pathlib import Path

import pytest

from fast_core.errors import StudioError
from storage.files import read_rows

SHARED = Path(__file__).resolve().parents[4] / "shared"

pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the sample files in ../shared")


def test_every_way_of_saving_gives_the_clean_rows():
    clean = read_rows(SHARED / "inputs" / "clean.jsonl").rows
    same = {path.name: read_rows(path).rows for path in (SHARED / "inputs").glob("same-*")}
    assert len(clean) == 4
    assert same
    assert same == dict.fromkeys(same, clean)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("refuse-zero-one.csv", "0 and 1.*--choice 0=a"),
        ("refuse-cut-line.jsonl", "line 3.*--skip-bad-rows"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(StudioError, match=message):
        read_rows(SHARED / "inputs" / name)


@pytest.mark.parametrize(
    ("name", "count", "ties"),
    [("mtbench", 1689, 405), ("arguments", 48_076, 11_064), ("pandalm", 2997, 326)],
)
def test_public_labels(name, count, ties):
    rows = read_rows(SHARED / "data" / f"{name}.jsonl.gz").rows
    assert len(rows) == count
    assert sum(row.choice == "tie" for row in rows) == ties
