"""Choose responses of the study that show a person's style, as examples for their prompt."""

from itertools import islice

import numpy as np

from fast_core.data import Response, prompt_text
from fast_core.text import words
from fast_core.tuning.planning import ScoredResponses
from fast_core.tuning.style.taste import CONSPICUOUS, Taste

SHORTLIST = 4  # Of the most direct responses, from which an example is chosen.
DIRECT = ("relevance", "overlap")  # The measures of how squarely a response takes up its prompt.
LONG_WORDS = 150  # A model writes about so many when it is told to be thorough, with no example.
LONGEST_CHARACTERS = 1_500  # Of an example with its prompt.


def choose_examples(study: ScoredResponses, z: np.ndarray, taste: Taste) -> list[Response]:
    """Choose a favourite, and a response that shares its first wish and is otherwise unlike it.

    A model copies whatever its examples share. The best-liked responses are often all manner, and
    a small model that is shown two quips gives a quip in place of the facts. So both are among
    those that answer most directly.
    """
    granted = z[:, list(taste.wanted)] * np.array(list(taste.wanted.values()))  # A column per wish.
    liking = granted.sum(axis=1)
    # One list among the examples is enough to get a list, and one short answer to get another.
    conspicuous = [i for i, feature in enumerate(taste.features) if feature.measure in CONSPICUOUS]
    usable = study.asked & (z[:, conspicuous] * taste.aim[conspicuous] >= 0).all(axis=1)
    is_direct = np.array([feature.measure in DIRECT for feature in taste.features])
    most_direct_first = np.lexsort((-liking, -z[:, is_direct].sum(axis=1)))

    def shortlist(allowed: np.ndarray) -> list[int]:
        rows = most_direct_first[(usable & allowed)[most_direct_first]].tolist()
        suitable = (row for row in rows if _suits(study.responses[row], taste))
        return list(islice(suitable, SHORTLIST))

    liked = shortlist(liking > 0)
    if not liked:
        return []
    favourite = min(liked, key=lambda row: np.linalg.norm(z[row] - taste.aim))
    # Later wishes may only go along with the first in this study, so one example is free of them.
    others = shortlist((granted[:, 0] > 0) & (study.owner != study.owner[favourite]))
    if not others:
        return [study.responses[favourite]]
    unlike = min(others, key=lambda row: z[row, ~is_direct] @ z[favourite, ~is_direct])
    return [study.responses[favourite], study.responses[unlike]]


def _suits(response: Response, taste: Taste) -> bool:
    question = prompt_text(response.prompt)
    if len(question) + len(response.text) > LONGEST_CHARACTERS or not words(response.text):
        return False
    only_length = len(taste.wanted) == 1 and taste.wants("length") > 0
    # A shorter one would make the answer shorter than no example does.
    return not only_length or len(words(response.text)) >= LONG_WORDS
