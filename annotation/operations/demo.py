"""A live demo: get everything ready before the show, and keep track of the room."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from annotation.answering import pool
from annotation.labelling.items import items
from annotation.learning import profiles, steps
from annotation.learning.analysis import Analysis
from annotation.learning.tastes import Tastes, tastes
from annotation.operations import transfer
from annotation.workspace import Work, Workspace
from fast_core.data import Decoding, Row, ask
from fast_core.errors import StudioError
from fast_core.evaluation import simulation
from fast_core.tuning.ranking import steerable
from storage import people
from storage.people import Person

SIMULATED_FEATURES, SIMULATED_LABELS, SIMULATED_WEIGHT = 3, 60, 2.0


@dataclass(frozen=True)
class Card:
    name: str
    simulated: bool
    labels: int
    strongest: list[profiles.Weight]


def prepare(work: Work) -> list[str]:
    """Do all that is slow or needs the network, try it, and return a line for each check passed."""
    space = work.space
    if not space.questionnaire.prompts:
        space.change_settings(repeat_every=0, check_every=0)  # A dozen clicks leave no room for them.
    transfer.add_built_in(space)
    if not space.settings.open:
        raise StudioError("This study is closed, so nobody could join. Reopen it in the settings first.")
    pool.fill(work)
    _add_simulated(space, steps.analyse(work))
    scored = steps.analyse(work).scored
    # Both models are loaded now, even if all their work was cached, so the first typed prompt is quick.
    work.call("embed", scored.embedder, ["A trial."])
    work.call("write", work.model, [(ask("Say hello."), None)], Decoding(max_tokens=4), 0)
    return [
        f"{len(scored.features)} features, scored by {scored.scored_by}",
        f"{len(scored.pool)} answers pooled for {len(pool.prompts(scored))} prompts",
        f"{work.model} answers on {work.device_of(work.model)}; nothing more will be downloaded",
    ]


def _add_simulated(space: Workspace, analysis: Analysis) -> None:
    """Two people for each of a few features, one for each end, who click by those weights with noise."""
    if any(person.origin == "simulated" for person in people.annotators(space.study)):
        return
    scored, rng = analysis.scored, np.random.default_rng(space.settings.seed)
    responses, pairs = (scored.questionnaire.responses, items(scored.questionnaire, "pairs", space.settings.seed).shown)
    usable = [column for column, feature in enumerate(scored.features) if steerable(feature)]
    rows = []
    for number, (column, sign) in enumerate(product(usable[:SIMULATED_FEATURES], (1, -1)), 1):
        for pair in rng.permutation(pairs)[:SIMULATED_LABELS]:
            picked = int(simulation.pick(sign * SIMULATED_WEIGHT * scored.z[pair, column], rng))
            texts = tuple(responses[place].text for place in pair)
            rows.append(Row(responses[pair[0]].prompt, texts, f"Simulated {number}", "pick", picked))
    transfer.add_rows(space, rows, origin="simulated")


def in_room(space: Workspace, person: Person) -> bool:
    return person.origin == "joined" and person.room == space.settings.room


def shown_name(person: Person) -> str:
    return f"Guest {person.id}" if person.name_hidden else person.name


def cards(analysis: Analysis, found: Tastes | None) -> list[Card]:
    """The newest guests first, and simulated people last."""
    if found is None:
        return []
    everybody = [
        Card(name, bool(simulated), int(labels), profiles.leanings(analysis.scored.features, analysis.beliefs[person]))
        for person, name, simulated, labels in zip(found.ids, found.names, found.simulated, found.labels, strict=True)
    ]
    return sorted(everybody, key=lambda card: not card.simulated)[::-1]


def room(space: Workspace, analysis: Analysis) -> Tastes | None:
    return tastes(
        analysis,
        lambda person: not person.excluded and (person.origin == "simulated" or in_room(space, person)),
        shown_name,
    )


def guests(space: Workspace) -> list[Person]:
    return [person for person in people.annotators(space.study) if in_room(space, person)]


def reset(space: Workspace) -> None:
    """Start an empty room. The old one's people and labels stay in the study."""
    space.change_settings(room=space.settings.room + 1)
