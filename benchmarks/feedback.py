"""Whether a taste is named from feedback alone, with the default models and no questionnaire.

The study is the built-in one, which nobody labels. Intervals are 95%.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from annotation import users
from annotation.learning import built_in
from annotation.learning.backend import WorkerBackend
from annotation.workspace import Workspace
from benchmarks.content import MEANS_THE_TAG, share
from benchmarks.instruments.studies import opened
from benchmarks.instruments.tagged import Tagged
from fast_core.data import Feedback, Response
from storage import people

EDITS = 10
THUMBS = 30
WRONG_THUMBS = 3


@dataclass(frozen=True)
class World:
    """Four responses to each prompt."""

    responses: list[Response]

    def edits(self, liked: np.ndarray, rng: np.random.Generator) -> list[Feedback]:
        """Each puts a liked response in place of one that is not. All else differs at random."""
        fours = [rng.permutation(4) + 4 * number for number in rng.permutation(len(liked) // 4)]
        given = []
        for four in [four for four in fours if 0 < liked[four].sum() < 4][:EDITS]:
            better, worse = (self.responses[four[liked[four] == end][0]] for end in (True, False))
            given.append(Feedback.preferring("edit", better.prompt, better.text, worse.text))
        return given

    def thumbs(self, liked: np.ndarray, rng: np.random.Generator) -> list[Feedback]:
        """Each is on the answer to another prompt."""
        rows = 4 * rng.permutation(len(liked) // 4)[:THUMBS] + rng.integers(4, size=THUMBS)
        is_up = liked[rows] ^ (rng.permutation(THUMBS) < WRONG_THUMBS)
        return [
            Feedback("thumb", response.prompt, (response.text,), (1.0 if up else -1.0,))
            for response, up in zip((self.responses[row] for row in rows), is_up, strict=True)
        ]


Script = Callable[[np.ndarray, np.random.Generator], list[Feedback]]


def told(
    space: Workspace, world: World, liked: np.ndarray, given: list[Feedback]
) -> dict[str, float]:
    """What a new user is told that they like, each with its AUC for what they really do."""
    person, _ = users.find_or_create(space.study, f"user {len(people.annotators(space.study))}")
    for feedback in given:
        users.give(space, person, feedback)
    fitted = space.caught_up(space.client(), person)
    aucs = {}
    for liking, preference in zip(fitted.likings, fitted.preferences, strict=True):
        feature = fitted.features[liking.column]
        scores = WorkerBackend(space.client()).score([feature], world.responses).values[:, 0]
        aucs[preference] = round(roc_auc_score(liked, scores if liking.more else -scores), 2)
    return aucs


def measure(space: Workspace, tagged: Tagged, each: int, without_taste: int) -> None:
    world = World(tagged.responses)
    tastes = {tag: tagged.tagged_with(tag) for tag in tagged.about["tags"]}
    if tagged.name == "styles":  # Either end of a style is a taste.
        tastes |= {f"not {tag}": ~liked for tag, liked in tastes.items()}
    scripts: dict[str, Script] = {f"{EDITS} edits": world.edits, f"{THUMBS} thumbs": world.thumbs}
    for title, script in scripts.items():
        rng = np.random.default_rng(0)
        started = time.perf_counter()
        named, wrong, misled = [], [], []
        for taste, liked in tastes.items():
            for _ in range(each):
                aucs = told(space, world, liked, script(liked, rng))
                right = [auc >= MEANS_THE_TAG for auc in aucs.values()]
                named.append(any(right[:1]))
                wrong.append(not all(right))
                print(f"    {taste}: {aucs}", flush=True)
        seconds = (time.perf_counter() - started) / len(named)
        for _ in range(without_taste):
            liked = rng.random(len(world.responses)) < 0.5
            aucs = told(space, world, liked, script(liked, rng))
            misled.append(bool(aucs))
            print(f"    no taste: {aucs}", flush=True)
        print(
            f"{tagged.name}, {title}: named {share(named)}; told a wrong taste {share(wrong)}; "
            f"with no taste, told any {share(misled)}; {seconds:.0f} s a user",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", default=["styles", "advice", "free-time"])
    parser.add_argument("--each", type=int, default=4, help="users with each taste")
    parser.add_argument("--without-taste", type=int, default=20)
    parser.add_argument("--studies", type=Path, help="kept here")
    flags = parser.parse_args()
    threadpool_limits(1)
    with opened(flags.studies, "everyday", built_in.unlabelled_rows("everyday")) as space:
        for name in flags.sets:
            measure(space, Tagged(name), flags.each, flags.without_taste)


if __name__ == "__main__":
    main()
