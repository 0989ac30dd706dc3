"""Have each generator answer the first split's test prompts, for each of a few people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from annotation.answering import adapters
from annotation.benchmark.bench import Bench
from fast_core.data import Prompt, Sample
from fast_core.errors import StudioError
from fast_core.evaluation.comparison.cases import Commission, Cost, Pick, picks
from fast_core.evaluation.comparison.personas import Persona
from fast_core.evaluation.comparison.plans import BASE, GENERATORS, ORACLE
from fast_core.reward.farm import TIE, Choices
from fast_core.reward.population import fit_population
from fast_core.tuning.presets import TrainingPrompt, Tuned


@dataclass(frozen=True)
class Run:
    answers: tuple[Sample, ...]
    tuned: Tuned | None
    cost: Cost


@dataclass(frozen=True)
class Contest:
    """The training labels, the people and the prompts that every generator gets."""

    bench: Bench
    personas: Mapping[int, Persona]
    named: Sequence[int]

    @cached_property
    def train(self) -> Choices:
        return self.bench.splits[0].train(self.bench.plan.model_labels[-1])

    def _prompts(self, choices: Choices) -> list[Prompt]:
        responses = self.bench.analysis.scored.questionnaire.responses
        return list(dict.fromkeys(responses[place].prompt for place in choices.shown[:, 0].tolist()))

    @cached_property
    def prompts(self) -> list[Prompt]:
        return self._prompts(self.bench.splits[0].held)[: self.bench.plan.test_prompts]

    def picks(self, choices: Choices, person: int) -> list[Pick]:
        return picks(choices[choices.person == person], self.bench.analysis.scored.questionnaire.responses)

    @cached_property
    def weights(self) -> dict[int, np.ndarray]:
        """Of everybody with a pick among their training labels."""
        texts, train = self.bench.texts, self.train
        population = fit_population(texts.z, train, texts.start)
        return {
            person: population.fit(texts.z, train[rows], person).weights
            for person, rows in train.by_person().items()
            if (train.chosen[rows] != TIE).any()
        }

    @cached_property
    def people(self) -> list[int]:
        """Unless they are named: the first whose taste can be counted, then those who are least like them."""
        lacking = [self.bench.name(person) for person in self.named if person not in self.weights]
        if lacking or not self.weights:
            who = f"{', '.join(lacking)} picked nothing" if lacking else "Nobody picked anything"
            raise StudioError(f"{who} on the training prompts, so there is nothing to generate from. Label more.")
        if self.named:
            return list(dict.fromkeys(self.named))
        counts = {person: self.personas.get(person, Persona()).counts for person in self.weights}
        first = max(counts, key=lambda person: bool(counts[person]))

        def likeness(person: int) -> tuple:
            agreement = sum(sign * counts[first].get(name, 0) for name, sign in counts[person].items())
            return person != first, not counts[person], agreement, self.weights[person] @ self.weights[first]

        return sorted(counts, key=likeness)[: self.bench.plan.people]

    def _commission(self, person: int) -> Commission:
        bench, scored, preset = self.bench, self.bench.analysis.scored, self.bench.setting.effort.tuning
        weights = np.zeros(len(scored.features))
        weights[scored.blind] = self.weights[person]
        own = self.train[self.train.person == person]
        training = adapters.ranked_prompts(scored, own, weights, preset, bench.setting.seed, labelled_only=True)
        validation = self._prompts(bench.splits[0].validation)[: preset.validation_prompts]
        prompts = training[: preset.prompts] + [TrainingPrompt(prompt, None, held_out=True) for prompt in validation]
        farm = adapters.tuning_reward(bench.work, scored, weights, scored.blind)
        return Commission(bench.setting, self.picks(own, person), farm, prompts, self.prompts, "")

    def _run(self, method: str, person: int) -> Run:
        bench, owner = self.bench, None if method == BASE else person
        persona = self.personas[person].description if method == ORACLE else ""

        def compute() -> dict[int | None, Run]:
            work = bench.doing(f"Generating: {GENERATORS[method]}" + f", {bench.name(person)}" * (method != BASE))
            made, cost = work.call("run_method", method, replace(self._commission(person), persona=persona))
            return {owner: Run(made.answers, made.tuned, cost)}

        inputs = [method, owner, persona, self.prompts, self.train.label, bench.splits[0].validation.label]
        return bench.once(Run, inputs, compute)[owner]

    def run(self, methods: Sequence[str]) -> dict[tuple[str, int], Run]:
        """By method and person. Zero-shot always runs, as the rest are measured against it."""
        if ORACLE in methods and not all(self.personas.get(person, Persona()).description for person in self.people):
            self.bench.notes.append("The oracle was left out: it needs everybody's description, from --personas.")
            methods = [method for method in methods if method != ORACLE]
        return {
            (method, person): self._run(method, person)
            for person in self.people
            for method in dict.fromkeys([BASE, *methods])
        }
