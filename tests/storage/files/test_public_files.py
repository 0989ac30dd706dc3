"""Real files, which are kept beside the repository and not in it."""

from functools import partial
from pathlib import Path

import pytest

from fast_core.errors import StudioError
from storage.files import read_rows, read_together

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


def labels_of(path):
    """Who said what of which responses, whatever side they were on."""
    labels = []
    for row in read_rows(path).rows:
        if row.choice:
            picked = "" if row.chosen_index is None else row.responses[row.chosen_index]
            labels.append(
                (row.annotator, repr(row.prompt), sorted(row.responses), row.choice, picked)
            )
    return sorted(labels)


def test_each_shape_from_the_field_gives_its_labels_with_no_flags():
    field = SHARED / "inputs" / "field"
    expected = {
        file.name.removesuffix(".expected.jsonl"): file for file in field.glob("*.expected.jsonl")
    }
    assert expected
    assert {name: labels_of(field / name) for name in expected} == {
        name: labels_of(file) for name, file in expected.items()
    }
    assert len(labels_of(field / "a-vote-for-each-turn.jsonl")) == 6
    assert len(read_rows(field / "prompts-with-a-header-word.txt").rows) == 4


def stated_picks():
    """The picks that EXPECTED.md lists under the name of each export."""
    text = (SHARED / "inputs" / "exports" / "EXPECTED.md").read_text()
    sections = [section.splitlines() for section in text.split("\n### ")[1:]]
    return {
        name: sorted(tuple(line[2:].split(" | ")) for line in lines if line.startswith("- "))
        for name, *lines in sections
    }


def test_each_tools_export_gives_its_picks():
    def picks(name):
        paths = [SHARED / "inputs" / "exports" / name]
        if name == "argilla-question-with-own-name.json":  # Its 1 and 2 may as well be a rating.
            with pytest.raises(StudioError, match="--column choice=which"):
                read_together(paths, read_rows)
            rows = read_together(paths, partial(read_rows, columns={"choice": "which"})).rows
        else:
            rows = read_together(paths, read_rows).rows
        return sorted(
            (row.annotator or "anonymous", row.prompt[-1].content, row.responses[chosen], other)
            for row in rows
            if (chosen := row.chosen_index) is not None
            for other in row.responses[:chosen] + row.responses[chosen + 1 :]
        )

    expected = stated_picks()
    assert len(expected) >= 25
    assert {name: picks(name) for name in expected} == expected
