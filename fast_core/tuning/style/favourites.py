"""Choose responses of the study that show a person's style, as examples for their prompt."""

import numpy as np

from fast_core.data import Prompt, Response, prompt_text
from fast_core.tuning.planning import ScoredResponses
from fast_core.tuning.style.taste import Taste

EXAMPLES = 2
LONGEST_EXAMPLE = 1_500  # Characters, with its prompt.


def choose_examples(study: ScoredResponses, z: np.ndarray, taste: Taste) -> list[Response]:
    """The responses nearest to the person's aim that have all they want, each to another prompt."""
    has_all = (z[:, list(taste.wanted)] * list(taste.wanted.values()) > 0).all(axis=1)
    rows = np.flatnonzero(study.asked & has_all)
    by_prompt: dict[Prompt, Response] = {}
    for row in rows[np.argsort(np.linalg.norm(z[rows] - taste.aim, axis=1))]:
        response = study.responses[row]
        size = len(prompt_text(response.prompt)) + len(response.text)
        if response.text.strip() and size <= LONGEST_EXAMPLE:
            by_prompt.setdefault(response.prompt, response)
    return list(by_prompt.values())[:EXAMPLES]
