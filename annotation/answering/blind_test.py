"""A person picks between the base answer and their own without knowing which is which."""

import secrets
from dataclasses import dataclass

from annotation.answering import pool
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.runtime.live_study import LiveStudy
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from storage import answers
from storage.answers import Trial
from storage.people import Person
from storage.study import Study


@dataclass(frozen=True)
class BlindTest:
    trial: Trial | None  # The one to take now; None when the pool is used up.
    taken: int
    wins: Estimate | None  # Ties count half.
    made_by: str
    same: int  # Prompts left out because the person's pick was the base answer itself.


def current(study: LiveStudy, analysis: Analysis, person: Person) -> BlindTest:
    """The test so far, with a new trial if need be. No prompt is used twice."""
    scored = analysis.scored
    with study.person_locks[person.id]:
        trials = answers.trials(study, person.id)
        weights = profiles.corrected_weights(study, analysis, person)
        used = {trial.prompt for trial in trials}
        _, blind_prompts = pool.open_and_blind(scored)
        picks = [
            pool.pick(scored, prompt, weights) for prompt in blind_prompts if prompt not in used
        ]
        differing = [pick for pick in picks if pick.personal.text != pick.base.text]
        if differing and all(trial.won is not None for trial in trials):
            _add_trial(study, person, differing[0])
            trials = answers.trials(study, person.id)
    results = [trial.won for trial in trials if trial.won is not None]
    return BlindTest(
        trial=next((trial for trial in trials if trial.won is None), None),
        taken=len(results),
        wins=win_rate(sum(results), len(results)) if results else None,
        made_by=", ".join(dict.fromkeys(trial.made_by for trial in trials)),
        same=len(picks) - len(differing),
    )


def _add_trial(study: Study, person: Person, pick: pool.Pick) -> None:
    base = pick.base
    side = secrets.randbelow(2)  # Not seeded: nothing that the person knows may give it away.
    texts = [base.text]
    texts.insert(side, pick.personal.text)
    answers.add_trial(study, person.id, base.prompt, texts, side, f"{base.model} on {base.device}")


def answer(study: Study, person: Person, trial_id: int, picked: int | None) -> None:
    answers.answer_trial(study, person.id, trial_id, picked)
