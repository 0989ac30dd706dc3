"""A person picks between the base answer and their own without knowing which is which."""

import secrets
from dataclasses import dataclass

from annotation.answering import pool
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.workspace import Workspace
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from storage import answers
from storage.answers import Trial
from storage.people import Person


@dataclass(frozen=True)
class Standing:
    trial: Trial | None  # The one to take now; None when the pool is used up.
    taken: int
    wins: Estimate | None  # Ties count half.
    made_by: str
    same: int  # Prompts left out because the person's pick was the base answer itself.


def standing(space: Workspace, analysis: Analysis, person: Person) -> Standing:
    """Each prompt is used once, so that the trials are independent."""
    scored = analysis.scored
    with space.turns[person.id]:
        trials, weights = (answers.trials(space.study, person.id), profiles.corrected(space, analysis, person)[1])
        used = {trial.prompt for trial in trials}
        picks = [pool.pick(scored, prompt, weights) for prompt in pool.open_and_blind(scored)[1] if prompt not in used]
        differing = [pick for pick in picks if pick.personal.text != pick.base.text]
        if differing and all(trial.won is not None for trial in trials):
            base, personal = differing[0].base, differing[0].personal
            # Not seeded: the side must not be guessable from anything the person knows.
            side, texts = secrets.randbelow(2), [base.text]
            texts.insert(side, personal.text)
            answers.add_trial(space.study, person.id, base.prompt, texts, side, f"{base.model} on {base.device}")
            trials = answers.trials(space.study, person.id)
    results = [trial.won for trial in trials if trial.won is not None]
    return Standing(
        next((trial for trial in trials if trial.won is None), None),
        len(results),
        win_rate(sum(results), len(results)) if results else None,
        ", ".join(dict.fromkeys(trial.made_by for trial in trials)),
        len(picks) - len(differing),
    )


def answer(space: Workspace, person: Person, trial_id: int, picked: int | None) -> None:
    answers.answer_trial(space.study, person.id, trial_id, picked)
