"""A live demo: get everything ready before the show, and keep track of the room."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from annotation.answering import pool, style_models
from annotation.labelling.items import items
from annotation.labelling.trails import Trails
from annotation.learning import profiles, steps
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.caches import Caches
from annotation.operations import importing
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Decoding, Row, ask
from fast_core.errors import StudioError
from fast_core.evaluation import simulation
from fast_core.evaluation.tastes import Tastes
from fast_core.tuning.ranking import steerable
from storage import people
from storage.people import Person
from storage.settings import Settings

SIMULATED_FEATURES = 3
SIMULATED_LABELS = 60
SIMULATED_WEIGHT = 2.0


@dataclass(frozen=True)
class GuestCard:
    name: str
    simulated: bool
    labels: int
    strongest: list[profiles.Weight]


def prepare(study: LiveStudy, caches: Caches, trails: Trails, client: ModelClient) -> list[str]:
    """Do all that is slow or needs the network, try it, and return a line for each check passed."""
    if not study.questionnaire.prompts:
        study.change_settings(repeat_every=0, check_every=0)  # A dozen clicks are too few for them.
    importing.add_everyday(study, trails)
    if not study.settings.open:
        raise StudioError(
            "This study is closed, so nobody could join. Reopen it in the settings first."
        )
    pool.fill(study, caches, client)
    if not any(person.origin == "simulated" for person in people.annotators(study)):
        rows = _simulated_rows(steps.score(study, caches, client), study.settings.seed)
        importing.add_rows(study, trails, rows, origin="simulated")
    scored = steps.analyse(study, caches, client).scored

    style_model = style_models.wanted(study, scored, client.local_model)
    if client.options.server:
        answers_from = "the server's model answers from favourites"
    elif style_model:
        taught = style_models.teach(study, client, style_model)
        answers_from = f"the style model was taught from {taught.responses} responses"
    else:
        answers_from = f"answers come from favourites, as {style_models.TOO_FEW}"

    # Both models are loaded now, even if all their work was cached, so the first prompt is quick.
    client.run(tasks.Embed(scored.embedder, ["A trial."]))
    client.run(tasks.Write(client.model, [(ask("Say hello."), None)], Decoding(max_tokens=4), 0))
    device = client.device_of(client.model)
    return [
        f"{len(scored.features)} features, scored by {scored.scored_by}",
        f"{len(scored.pool)} answers pooled for {len(pool.prompts(scored))} prompts",
        answers_from,
        f"{client.model} answers on {device}; nothing more will be downloaded",
    ]


def _simulated_rows(scored: Scored, seed: int) -> list[Row]:
    """The noisy clicks of two people for each of a few features, one liking each end."""
    rng = np.random.default_rng(seed)
    responses = scored.questionnaire.responses
    pairs = items(scored.questionnaire, "pairs", seed).shown
    usable = [column for column, feature in enumerate(scored.features) if steerable(feature)]
    rows = []
    for number, (column, sign) in enumerate(product(usable[:SIMULATED_FEATURES], (1, -1)), 1):
        for pair in rng.permutation(pairs)[:SIMULATED_LABELS]:
            rewards = sign * SIMULATED_WEIGHT * scored.z[pair, column]
            rows.append(
                Row(
                    prompt=responses[pair[0]].prompt,
                    responses=tuple(responses[place].text for place in pair),
                    annotator=f"Simulated {number}",
                    choice="pick",
                    chosen_index=int(simulation.pick(rewards, rng)),
                )
            )
    return rows


def in_room(settings: Settings, person: Person) -> bool:
    return person.origin == "joined" and person.room == settings.room


def shown_name(person: Person) -> str:
    return f"Guest {person.id}" if person.name_hidden else person.name


def room_tastes(settings: Settings, analysis: Analysis) -> Tastes | None:
    """The tastes of this room's guests and of the simulated people."""

    def is_shown(person: Person) -> bool:
        return not person.excluded and (person.origin == "simulated" or in_room(settings, person))

    return analysis.tastes(is_shown, shown_name)


def cards(analysis: Analysis, shown: Tastes | None) -> list[GuestCard]:
    """A card for each person: the newest guests first, and simulated people last."""
    if shown is None:
        return []
    everybody = [
        GuestCard(
            name=shown.names[row],
            simulated=bool(shown.simulated[row]),
            labels=int(shown.labels[row]),
            strongest=profiles.leanings(analysis.scored.features, analysis.beliefs[person_id]),
        )
        for row, person_id in enumerate(shown.ids)
    ]
    everybody.reverse()
    return sorted(everybody, key=lambda card: card.simulated)


def guests(study: LiveStudy) -> list[Person]:
    return [person for person in people.annotators(study) if in_room(study.settings, person)]


def reset(study: LiveStudy) -> None:
    """Start an empty room. The old one's people and labels stay in the study."""
    study.change_settings(room=study.settings.room + 1)
