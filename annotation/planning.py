"""Say how large a study must be, before anybody has labelled."""

from collections.abc import Sequence
from dataclasses import dataclass

from annotation.labelling.history import items
from annotation.learning.analysis import Scored
from fast_core.data import Report
from fast_core.evaluation import sample_size
from fast_core.evaluation.sample_size import ENOUGH, OWN_TASTE, SPREAD, STUDIES, Design
from fast_core.text import counted
from storage.settings import Settings


@dataclass(frozen=True)
class Plan:
    designs: tuple[Design, ...]
    advice: str
    effect: float
    seed: int
    feature_set: int
    scored_by: str

    @property
    def caption(self) -> str:
        return (
            f"Each row is {STUDIES} simulated studies on this study's responses, shown at random. "
            f"Power is how often a mean weight of {self.effect:g} on a random feature is found "
            f"after Holm's adjustment, when people differ by {SPREAD} on every weight. The margin "
            "is half the width of its interval. The last column is how often somebody who goes by "
            f"one feature, with a weight of {OWN_TASTE}, is told of it. Real people also go by "
            "what no feature measures, so plan for more. Intervals are 95%. "
            f"Seed {self.seed}, feature set {self.feature_set}, scored by {self.scored_by}."
        )


def plan(
    scored: Scored,
    settings: Settings,
    people: Sequence[int],
    labels: Sequence[int],
    effect: float,
    report: Report,
) -> Plan:
    seed = settings.seed
    sets = items(scored.questionnaire, settings.show, seed).shown
    designs = sample_size.designs(
        scored.features, scored.z, sets, people, labels, effect, seed, report
    )
    advice = _advice(designs, effect)
    if max(labels) > len(sets):
        advice += f" Nobody can give more than {counted(len(sets), 'label')} on these questions."
    return Plan(tuple(designs), advice, effect, seed, scored.feature_set.version, scored.scored_by)


def _advice(designs: Sequence[Design], effect: float) -> str:
    aim = f"a mean weight of {effect:g} with a power of {ENOUGH:.0%}"
    shared = f"None of these designs finds {aim}. More questions may help more than more people."
    if enough := [design for design in designs if design.power.value >= ENOUGH]:
        least = min(enough, key=lambda design: design.people * design.labels)
        shared = (
            f"To find {aim}, ask {least.people:,} people for {counted(least.labels, 'label')} each."
        )
    aim = f"{ENOUGH:.0%} of people their own strong taste"
    if counts := [design.labels for design in designs if design.named.value >= ENOUGH]:
        return f"{shared} To tell {aim}, ask for {counted(min(counts), 'label')} each."
    return f"{shared} None has enough labels to tell {aim}."
