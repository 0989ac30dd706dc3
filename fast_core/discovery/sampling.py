"""The responses that discovery reads. `owner` holds the number of the question each answers."""

import random
from collections.abc import Sequence

import numpy as np

from fast_core.data import Question, Response
from fast_core.errors import StudioError

FEWEST_A_QUESTION = 8  # A question with more responses may be read in part.


def usable(questions: Sequence[Question]) -> list[Question]:
    """The questions that have two different responses. It is an error if none has."""
    comparable = [question for question in questions if len(set(question.responses)) > 1]
    if not comparable:
        raise StudioError(
            "The study has no question with two different responses. Import some first."
        )
    return comparable


def sample(
    questions: Sequence[Question], most: int, seed: int
) -> tuple[list[Response], np.ndarray]:
    """Up to `most` responses in random order, a question's together, and their owners.

    A smaller sample lies within a larger one, so its scores are not wasted.
    """
    shuffled = usable(questions)
    random.Random(seed).shuffle(shuffled)
    fits = sum(len(question.responses) for question in shuffled) <= most
    most_each = most if fits else max(most // len(shuffled), FEWEST_A_QUESTION)
    chosen: list[Question] = []
    room = most
    for question in shuffled:
        texts = random.Random(seed).sample(question.responses, len(question.responses))
        texts = texts[:most_each]
        room -= len(texts)
        if room < 0:
            break
        chosen.append(Question(question.prompt, tuple(texts)))
    return flatten(chosen)


def flatten(questions: Sequence[Question]) -> tuple[list[Response], np.ndarray]:
    """Every response to these questions, and its owner."""
    responses = []
    owner = []
    for number, question in enumerate(questions):
        for text in question.responses:
            responses.append(Response(question.prompt, text))
            owner.append(number)
    return responses, np.array(owner)
