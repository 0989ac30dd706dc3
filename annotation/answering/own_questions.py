"""The questions that the app asks for a person: in the reveal, the sliders and the blind test."""

import math
import random
from collections.abc import Sequence

from annotation.learning import built_in
from fast_core.data import Prompt, prompt_text
from storage.questions import BUILT_IN, Questionnaire

COUNT = 12
LONG_PROMPT = 400  # Characters. Longer prompts are taken only when there are too few others.


def choose(questionnaire: Questionnaire, seed: int) -> list[Prompt]:
    if set(questionnaire.authors) == {BUILT_IN}:
        return built_in.unseen_prompts()[:COUNT]
    asked = [question.prompt for question in questionnaire.asked_questions]
    random.Random(seed).shuffle(asked)
    return sorted(asked, key=lambda prompt: len(prompt_text(prompt)) > LONG_PROMPT)[:COUNT]


def open_and_blind(prompts: Sequence[Prompt]) -> tuple[list[Prompt], list[Prompt]]:
    """Those that the reveal and the sliders show, and those kept unseen for the blind test."""
    shown = math.ceil(len(prompts) / 3)
    return list(prompts[:shown]), list(prompts[shown:])
