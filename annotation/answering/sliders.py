"""Let a person correct their profile by hand and see the pool's answer change. The learned weights are kept."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from annotation.answering import answers, pool
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.workspace import Workspace
from fast_core.errors import StudioError
from fast_core.tuning.ranking import steerable
from storage import profiles as stored
from storage.people import Person

COUNT, LIMIT = 6, 3.0


@dataclass(frozen=True)
class Slider:
    key: int
    feature: str
    learned: float
    value: float


def sliders(space: Workspace, analysis: Analysis, person: Person) -> list[Slider]:
    """Those already moved, then the features that the pool varies on purpose, then the strongest."""
    learned, values = profiles.corrected(space, analysis, person)
    features, hints = analysis.scored.features, {answer.hint for answer in analysis.scored.pool}
    usable = [i for i, feature in enumerate(features) if steerable(feature)]
    strongest = sorted(usable, key=lambda i: -abs(learned[i]))
    order = [i for i in usable if learned[i] != values[i]] + strongest[:3]
    order += [i for i in strongest if features[i].high in hints] + strongest
    chosen = sorted(list(dict.fromkeys(order))[:COUNT], key=strongest.index)
    return [Slider(f.key, f.name, float(learned[i]), float(values[i])) for i in chosen for f in [features[i]]]


def correct(space: Workspace, person: Person, changes: Mapping[int, float]) -> None:
    if not all(abs(weight) <= LIMIT for weight in changes.values()):
        raise StudioError(f"A weight must lie between -{LIMIT:g} and {LIMIT:g}.")
    with space.turns[person.id]:
        stored.set_corrections(space.study, person.id, {**stored.corrections(space.study, person.id), **changes})


def reset(space: Workspace, person: Person) -> None:
    stored.set_corrections(space.study, person.id, {})


def preview(space: Workspace, analysis: Analysis, person: Person, number: int) -> answers.Comparison:
    """The pool's answers to its prompt with this number. No model is called."""
    prompts = pool.open_and_blind(analysis.scored)[0]
    weights = profiles.corrected(space, analysis, person)[1]
    pick = pool.pick(analysis.scored, prompts[int(np.clip(number, 0, len(prompts) - 1))], weights)
    personal, base = answers.from_pool(pick)
    return answers.Comparison(base, personal, answers.by_feature(analysis, pick.differences, weights))
