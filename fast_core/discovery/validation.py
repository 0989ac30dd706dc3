"""Check that a feature's top and bottom responses bear out its name.

An embedder ranks any texts on Stealth, whether or not one of them is stealthy. So each name is
checked by something that did not make the feature's scores:

    scored by        checked by
    its examples     its cue words
    a mix of counts  its namesake in the catalogue

A plain count is what its name says, and so is a feature that is scored by its words. `owner` holds
the question that each response answers.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache

import numpy as np

from fast_core.assets import ASSETS
from fast_core.data import Response
from fast_core.features import Feature
from fast_core.scoring.scale import within_prompts
from fast_core.text import words

ENDS = 24  # Responses at each end, or a quarter of a smaller study.
# Of all pairs of a top and a bottom response, the share that the check must put in that order,
# less the share that it turns round. Cue words miss much, so this is well under one.
LEAD = 0.3
SURE = 2.5  # Standard errors.
MIXED_COUNTS = ("Formality", "Technical depth")


def validated(
    features: Sequence[Feature],
    scores: np.ndarray,
    responses: Sequence[Response],
    owner: np.ndarray,
) -> np.ndarray:
    """Whether each feature passes its check. Those that need none pass."""
    namesakes = {f.name: i for i, f in enumerate(features) if f.source == "catalogue"}
    gaps = within_prompts(scores, owner)
    count = min(ENDS, max(len(responses) // 4, 1))
    passed = np.ones(len(features), dtype=bool)
    for column, feature in enumerate(features):
        order = np.argsort(gaps[:, column], kind="stable")
        bottom = order[:count]
        top = order[-count:]
        if feature.source == "catalogue":
            cues = np.zeros(len(responses))
            rivals = np.flatnonzero(np.isin(owner, owner[[*bottom, *top]])).tolist()
            cues[rivals] = [_cue_rate(feature.name, responses[row].text) for row in rivals]
            # The first keeps out ends that hold no cue, and the second a cue that is the topic.
            checks = [cues, within_prompts(cues[:, None], owner)[:, 0]]
        elif feature.measure and feature.name in MIXED_COUNTS:
            checks = [gaps[:, namesakes[feature.name]]]
        else:
            continue
        passed[column] = all(_lies_above(check[top], check[bottom]) for check in checks)
    return passed


@cache
def _cues() -> dict[str, dict[str, re.Pattern[str]]]:
    by_name = tomllib.loads(ASSETS.joinpath("cues.toml").read_text("utf-8"))
    return {
        name: {end: re.compile(rf"\b(?:{cue})") for end, cue in ends.items()}
        for name, ends in by_name.items()
    }


def _cue_rate(name: str, text: str) -> float:
    """Cues for the high end less those for the low, a word."""
    text = text.lower().replace("’", "'")
    found = {end: len(cue.findall(text)) for end, cue in _cues()[name].items()}
    balance = found.get("high", 0) - found.get("low", 0)
    return balance / (len(words(text)) + 10) if balance else 0.0


def _lies_above(top: np.ndarray, bottom: np.ndarray) -> bool:
    """Mann and Whitney's test, on two samples of one size. Ties are the rule with rare cues."""
    both = np.concatenate([top, bottom])
    ranks = np.sign(both[:, None] - both).sum(axis=1)
    lead = ranks[: len(top)].sum()  # Pairs that a top response wins, less those that it loses.
    error = ranks.std(ddof=1) * np.sqrt(len(top) / 2)
    return bool(lead >= LEAD * len(top) ** 2 and lead > SURE * error)
