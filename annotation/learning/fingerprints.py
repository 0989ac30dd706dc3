"""A line that says exactly what a result rests on, so that it can be cited and checked.

    labels:3fa2c1d0 texts:91be22aa features:0c7d55e1 models:7d01b3c9 seed:0 version:0.3.0

It is made from content alone, so the same files imported into another study give the same line.
"""

import hashlib
from collections.abc import Mapping

import numpy as np

from fast_core import VERSION
from fast_core.reward.farm import Choices
from storage.features import FeatureSet
from storage.people import Person
from storage.questions import Questionnaire

CHANGES = {
    "labels": "the labels, or who counts, have changed",
    "texts": "the questions have changed",
    "features": "the features have changed",
    "models": "the scorers or the fit have changed",
    "seed": "the seed has changed",
    "version": "the app's version has changed",
}


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.asarray(part, "<i8").tobytes() if is_array else ascii(part).encode())
    return digest.hexdigest()[:8]


def fingerprint(
    choices: Choices,
    everybody: Mapping[int, Person],
    questionnaire: Questionnaire,
    feature_set: FeatureSet,
    method: str,
    seed: int,
) -> str:
    ids, person = np.unique(choices.person, return_inverse=True)
    counting = [everybody[person_id].counts for person_id in ids.tolist()]
    described = [(f.key, f.name, f.low, f.high, f.from_labels) for f in feature_set.features]
    scorers = sorted({(feature.scorer, feature.model) for feature in feature_set.features})
    parts = {
        "labels": _digest(choices.shown, choices.chosen, choices.unbiased, person, counting),
        "texts": _digest(questionnaire.content_id, questionnaire.groups, questionnaire.asked),
        "features": _digest(described),
        "models": _digest(scorers, method),
        "seed": seed,
        "version": VERSION,
    }
    return " ".join(f"{name}:{value}" for name, value in parts.items())


def what_changed(old: str, now: str) -> list[str]:
    """Why a result with the old fingerprint is out of date; empty if it is not."""
    return [CHANGES[part.partition(":")[0]] for part in now.split() if part not in old.split()]
