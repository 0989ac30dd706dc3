"""A person picks between the base answer and their own without knowing which is which."""

import secrets
from dataclasses import dataclass

from annotation.answering import own_questions
from annotation.answering.answers import Comparison
from annotation.answering.examples import Examples
from annotation.answering.styles import NO_TASTE, WAY_OUT
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from storage import answers
from storage.answers import Trial
from storage.people import Person
from storage.study import Study


@dataclass(frozen=True)
class BlindTest:
    trial: Trial | None  # The one to take now; None when the questions are used up.
    taken: int
    wins: Estimate | None  # Ties count half.
    made_by: str
    pooled: bool  # Whether their answers are the best of those written ahead, as in a room.
    same: int  # Prompts left out because the person's answer was the base answer itself.


def current(examples: Examples) -> BlindTest:
    """The test so far, with a new trial if need be. No prompt is used twice."""
    study, person = examples.study, examples.person
    trials = answers.trials(study, person.id)
    same = 0
    if all(trial.won is not None for trial in trials):
        used = {trial.prompt for trial in trials}
        unused = [prompt for prompt in examples.blind_prompts if prompt not in used]
        for comparison in examples.compared(unused):
            if comparison.personal.route == "base":
                raise StudioError(f"{NO_TASTE}, so there is nothing to test. {WAY_OUT}")
            if comparison.personal.text != comparison.base.text:
                trials = _add_trial(examples, comparison, trials)
                break
            same += 1
    results = [trial.won for trial in trials if trial.won is not None]
    return BlindTest(
        trial=next((trial for trial in trials if trial.won is None), None),
        taken=len(results),
        wins=win_rate(sum(results), len(results)) if results else None,
        made_by=", ".join(dict.fromkeys(trial.made_by for trial in trials)),
        pooled=examples.pooled,
        same=same,
    )


def _is_still_asked(study: LiveStudy, prompt: Prompt) -> bool:
    return prompt in own_questions.choose(study.questionnaire, study.settings.seed)


def _add_trial(examples: Examples, comparison: Comparison, before: list[Trial]) -> list[Trial]:
    """Store a trial, and return them all. Much may have happened while it was being written."""
    study, person = examples.study, examples.person
    base = comparison.base
    side = secrets.randbelow(2)  # Not seeded: nothing that the person knows may give it away.
    texts = [base.text]
    texts.insert(side, comparison.personal.text)
    with study.person_locks[person.id]:
        study.person(person.id)  # They may have been erased.
        if not (examples.pooled or _is_still_asked(study, comparison.prompt)):
            raise StudioError("The study's questions have just changed. Open this tab again.")
        if answers.trials(study, person.id) == before:  # Or another tab has added one.
            made_by = f"{base.model} on {base.device}"
            answers.add_trial(study, person.id, comparison.prompt, texts, side, made_by)
        return answers.trials(study, person.id)


def answer(study: Study, person: Person, trial_id: int, picked: int | None) -> None:
    answers.answer_trial(study, person.id, trial_id, picked)
