"""Where the public label sets lie, and whom they are owed to. They are not in this repository."""

import gzip
import json
import os
from pathlib import Path

FOLDER = Path(os.environ.get("FAST_STUDIO_DATA", Path(__file__).parents[3] / "shared" / "data"))
SETS = ("mtbench", "arguments", "pandalm")
CREDITS = (
    "Labels: MT-Bench human judgments (Zheng et al., 2023, CC BY 4.0); "
    "UKPConvArg1 (Habernal and Gurevych, 2016, CC BY 4.0); "
    "PandaLM's test set (Wang et al., 2023, Apache-2.0)."
)
VOTES = ("islands", "town")
VOTES_CREDITS = (
    "Votes: residents of the San Juan Islands and of Bowling Green, Kentucky, gathered with Polis "
    "and published by The Computational Democracy Project (CC BY 4.0)."
)


def path(name: str) -> Path:
    file = FOLDER / f"{name}.jsonl.gz"
    if not file.exists():
        raise SystemExit(f"{file} is missing. Set FAST_STUDIO_DATA to the folder that holds it.")
    return file


def records(name: str) -> list[dict]:
    with gzip.open(path(name), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
