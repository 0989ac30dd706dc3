"""The built-in questionnaire, scored, and people who label it by its designed factors."""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from annotation import importing
from annotation.labelling import people
from annotation.labelling.history import Items
from annotation.labelling.standing import RANDOM_EVERY
from annotation.learning import built_in, steps
from annotation.learning.analysis import Analysis
from annotation.workspace import Workspace
from benchmarks.instruments import simulation
from fast_core.reward import selection
from fast_core.reward.farm import Choices
from fast_core.reward.population import fit_population


class Everyday:
    def __init__(self) -> None:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Workspace(Path(folder), create=True)) as space,
        ):
            importing.add_everyday(space)
            self._empty = steps.analyse(space.study, space.caches, space.client())
            self._anybody = people.join(space.study, "anybody")
        self.scored = self._empty.scored
        self.z = self.scored.z
        items = Items(self.scored.questionnaire, "pairs", seed=0)
        self.pairs = items.shown
        self.owner = items.owner
        styles = [style for entry in built_in.questions("everyday") for style in entry["styles"]]
        # +1 for formal, technical, a list and long, and -1 for their opposites.
        self.factors = np.array(
            [
                [1.0 if style[name] == end else -1.0 for name, end in styles[0].items()]
                for style in styles
            ]
        )

    def label(
        self,
        weights: np.ndarray,
        count: int,
        rng: np.random.Generator,
        ties: np.ndarray | bool = False,
    ) -> Choices:
        """Random pairs, labelled by people who each have a row of weights on the factors."""
        return simulation.label(
            self.factors, self.pairs, self.owner, weights, count, rng, ties=ties
        )

    def session(
        self, weights: np.ndarray, count: int, pairs: str, rng: np.random.Generator
    ) -> Choices:
        """A first person's labels, on pairs that are "random", "differing" for them or "chosen"."""
        every = self.label(weights[None], len(self.pairs), rng)
        if pairs == "differing":
            every = every[np.ptp(self.factors[every.shown] @ weights, axis=1) > 0]
        if pairs != "chosen":
            return every[:count]
        differences = self.z[every.shown[:, 0]] - self.z[every.shown[:, 1]]
        unseen = list(range(len(every)))
        seen: list[int] = []
        for number in range(1, count + 1):
            place = 0
            if number % RANDOM_EVERY:
                posterior = self._empty.population.fit(self.z, every[np.array(seen, dtype=int)])
                place = int(selection.worth(posterior, differences[unseen]).argmax())
            seen.append(unseen.pop(place))
        return every[np.array(seen)]

    def analyse(self, choices: Choices) -> Analysis:
        return replace(
            self._empty,
            people={person: replace(self._anybody, id=person) for person in choices.by_person()},
            choices=choices,
            population=fit_population(self.z, choices, self.scored.texts.start),
        )
