"""A live demo: get everything ready before the show, and keep track of the room."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from annotation import importing
from annotation.answering import answers, candidates
from annotation.labelling.history import items
from annotation.learning import person_fit, steps
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.person_fit import Fitted
from annotation.runtime import tasks
from annotation.runtime.jobs import Jobs
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from annotation.workspace import Workspace
from fast_core.data import Decoding, Row, ask
from fast_core.errors import StudioError
from fast_core.evaluation.groups import Tastes
from fast_core.text import counted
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
    likes: list[person_fit.Effect]  # Those that are clear, strongest first.


def prepare(space: Workspace, client: ModelClient) -> list[str]:
    """Do all that is slow or needs the network, try it, and return a line for each check passed."""
    study, caches = space.study, space.caches
    if not study.questionnaire.prompts:
        study.change_settings(repeat_every=0, check_every=0)  # A dozen clicks are too few for them.
    importing.add_everyday(space)
    if not study.settings.open:
        raise StudioError(
            "This study is closed, so nobody could join. Reopen it in the settings first."
        )
    candidates.fill(study, caches, client, answers.DECODING)
    if not any(person.origin == "simulated" for person in people.annotators(study)):
        rows = _simulated_rows(steps.score(study, caches, client), study.settings.seed)
        importing.add_rows(space, rows, origin="simulated")
    scored = space.analyse(client).scored

    # Both models are loaded now, even if all their work was cached, so the first prompt is quick.
    client.run(tasks.Embed(scored.embedder, ["A trial."]))
    client.run(tasks.Write(client.model, [(ask("Say hello."), None)], Decoding(max_tokens=4), 0))
    device = client.device_of(client.model)
    prompts = counted(len(candidates.prompts(scored)), "prompt")
    return [
        f"{counted(len(scored.features), 'feature')}, scored by {scored.scored_by}",
        f"{len(scored.candidates)} answers written ahead for {prompts}",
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
                    chosen_index=int((rewards + rng.gumbel(size=2)).argmax()),
                )
            )
    return rows


def in_room(settings: Settings, person: Person) -> bool:
    return person.origin == "joined" and person.room == settings.room


def has_left(settings: Settings, person: Person) -> bool:
    """Whether they were a guest in an earlier room."""
    return person.origin == "joined" and person.room != settings.room


def guests(study: LiveStudy) -> list[Person]:
    return [person for person in people.annotators(study) if in_room(study.settings, person)]


def shown_name(person: Person) -> str:
    return f"Guest {person.id}" if person.name_hidden else person.name


def room_tastes(study: LiveStudy, analysis: Analysis) -> Tastes | None:
    """The tastes of this room's guests and of the simulated people."""

    def is_shown(person: Person) -> bool:
        is_here = person.origin == "simulated" or in_room(study.settings, person)
        return is_here and not person.excluded

    return analysis.tastes(is_shown, shown_name)


def cards(analysis: Analysis, shown: Tastes | None) -> list[GuestCard]:
    """A card for each person: the newest guests first, and simulated people last."""
    if shown is None:
        return []
    everybody = []
    for row, person_id in enumerate(shown.ids):
        clear = [bar for bar in Fitted.as_analysed(analysis, person_id).bars if bar.clear]
        everybody.append(
            GuestCard(
                name=shown.names[row],
                simulated=bool(shown.simulated[row]),
                labels=int(shown.labels[row]),
                likes=sorted(clear, key=lambda effect: -abs(effect.position)),
            )
        )
    everybody.reverse()
    return sorted(everybody, key=lambda card: card.simulated)


def reset(study: LiveStudy, jobs: Jobs) -> None:
    """Start an empty room. The old one's people and labels stay, but their tuning stops."""
    with study.joining:
        leaving = guests(study)
        study.change_settings(room=study.settings.room + 1)
    for guest in leaving:
        jobs.cancel_for(guest.id)


def bring_back(study: LiveStudy) -> None:
    """Swap this room's guests for the last ones who left, so that doing it again swaps them back.

    They get a new room's number, which keeps the numbers in the order in which rooms were shown.
    """
    with study.joining:
        left = [person for person in people.annotators(study) if has_left(study.settings, person)]
        if not left:
            raise StudioError("No earlier room has guests to bring back.")
        last, new = max(person.room for person in left), study.settings.room + 1
        for person in left:
            if person.room == last:
                people.update(study, person.id, "room", new)
        study.change_settings(room=new)


def rejoin(study: LiveStudy, person: Person) -> None:
    """Bring an earlier room's guest into this one, with their picks."""
    with study.joining:
        people.update(study, person.id, "room", study.settings.room)
    study.mark_changed()
