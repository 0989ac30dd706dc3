"""A person's answers to the app's own questions, each beside the ordinary answer.

They are written as any typed question's would be. A room cannot wait for that, so there they are
the best of the answers that were written ahead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from annotation.answering import answers, own_questions, pool, styles
from annotation.answering.answers import Comparison
from annotation.answering.writing import KeptAnswers
from annotation.learning.analysis import Analysis
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt
from storage.people import Person


def prompts(
    study: LiveStudy, analysis: Analysis, pooled: bool
) -> tuple[list[Prompt], list[Prompt]]:
    """The open questions, and those of the blind test."""
    scored = analysis.scored
    if pooled:
        return own_questions.open_and_blind(pool.prompts(scored))
    chosen = own_questions.choose(scored.questionnaire, study.settings.seed)
    return own_questions.open_and_blind(chosen)


@dataclass(frozen=True)
class Examples:
    study: LiveStudy
    client: ModelClient
    analysis: Analysis
    person: Person
    kept: KeptAnswers
    pooled: bool

    @property
    def blind_prompts(self) -> list[Prompt]:
        return prompts(self.study, self.analysis, self.pooled)[1]

    def compared(self, asked: Sequence[Prompt]) -> Iterator[Comparison]:
        """Both answers to each prompt. None is written until the caller gets to it."""
        study, analysis, person = self.study, self.analysis, self.person
        if self.pooled:
            taste = styles.taste(study, analysis, person)
            for prompt in asked:
                yield answers.compare_pooled(study, analysis, person, prompt, taste)
        else:
            for prompt in asked:
                yield answers.compare(study, self.client, analysis, person, prompt, None, self.kept)

    def numbered(self, number: int) -> Comparison:
        """The answers to the open question with this number, or to the nearest that there is."""
        shown, _ = prompts(self.study, self.analysis, self.pooled)
        prompt = shown[min(max(number, 0), len(shown) - 1)]
        return next(self.compared([prompt]))

    def reveal(self) -> Comparison:
        """The first sight of their model. From the pool, it is where their taste shows best."""

        def telling(comparison: Comparison) -> tuple[list[bool], bool, float]:
            gain = sum(difference.gap * difference.weight for difference in comparison.differences)
            whole = comparison.personal.finished and comparison.base.finished
            return [reason.shows for reason in comparison.reasons], whole, gain

        shown, _ = prompts(self.study, self.analysis, self.pooled)
        candidates = shown if self.pooled else shown[:1]
        return max(self.compared(candidates), key=telling)
