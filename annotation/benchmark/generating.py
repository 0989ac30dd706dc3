"""Have each generator answer the first split's test prompts, for each of a few people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annotation.benchmark.bench import Bench
from annotation.runtime import tasks
from fast_core.data import Prompt, Question
from fast_core.errors import StudioError
from fast_core.evaluation.comparison.cases import Case, Outcome
from fast_core.evaluation.comparison.personas import Persona
from fast_core.evaluation.comparison.plans import BASE, GENERATORS, ORACLE
from fast_core.reward.farm import TIE, Choices
from fast_core.reward.population import fit_population
from fast_core.tuning.planning import ranked_prompts, tuning_reward
from fast_core.tuning.presets import TrainingPrompt


@dataclass(frozen=True)
class Contest:
    """The training labels, the people and the prompts that every generator gets."""

    bench: Bench
    personas: Mapping[int, Persona]
    named: Sequence[int]

    @cached_property
    def train(self) -> Choices:
        return self.bench.splits[0].train(self.bench.plan.model_labels[-1])

    @cached_property
    def prompts(self) -> list[Prompt]:
        return self._prompts_of(self.bench.splits[0].held)[: self.bench.plan.test_prompts]

    def _prompts_of(self, choices: Choices) -> list[Prompt]:
        responses = self.bench.responses
        return list(dict.fromkeys(responses[row].prompt for row in choices.shown[:, 0].tolist()))

    def persona(self, person: int) -> Persona:
        return self.personas.get(person, Persona())

    @cached_property
    def weights(self) -> dict[int, np.ndarray]:
        """The weights of everybody with a pick among their training labels."""
        texts = self.bench.texts
        population = fit_population(texts.z, self.train, texts.start)
        return {
            person: population.fit(texts.z, self.train[rows], person).weights
            for person, rows in self.train.by_person().items()
            if (self.train.chosen[rows] != TIE).any()
        }

    @cached_property
    def people(self) -> list[int]:
        """Those named, or else the first whose taste can be counted and those least like them."""
        lacking = [self.bench.name(person) for person in self.named if person not in self.weights]
        if lacking or not self.weights:
            who = f"{', '.join(lacking)} picked nothing" if lacking else "Nobody picked anything"
            raise StudioError(
                f"{who} on the training prompts, so there is nothing to generate from. Label more."
            )
        if self.named:
            return list(dict.fromkeys(self.named))
        counts = {person: self.persona(person).counts for person in self.weights}
        first = max(counts, key=lambda person: bool(counts[person]))

        def likeness(person: int) -> tuple[bool, bool, float, float]:
            signs = counts[person].items()
            by_rule = sum(sign * counts[first].get(name, 0) for name, sign in signs)
            by_weights = self.weights[person] @ self.weights[first]
            return person != first, not counts[person], by_rule, by_weights

        return sorted(counts, key=likeness)[: self.bench.plan.people]

    def _case(self, person: int, description: str) -> Case:
        bench = self.bench
        scored = bench.analysis.scored
        preset = bench.setting.effort.tuning
        weights = np.zeros(len(scored.features))
        weights[scored.first_round_columns] = self.weights[person]
        reward = scored.reward_model(weights)
        labels = self.train[self.train.person == person]
        ranked = ranked_prompts(
            scored.for_tuning, labels, reward, preset, bench.setting.seed, labelled_only=True
        )
        validation = self._prompts_of(bench.splits[0].validation)[: preset.validation_prompts]
        held_out = [TrainingPrompt(prompt, None, held_out=True) for prompt in validation]
        return Case(
            setting=bench.setting,
            picks=bench.picks(labels, person),
            farm=tuning_reward(scored.for_tuning, reward, scored.first_round_columns),
            training=ranked[: preset.prompts] + held_out,
            questions=[Question(prompt, ()) for prompt in self.prompts],
            persona=description,
        )

    def _run(self, method: str, person: int) -> Outcome:
        bench = self.bench
        owner = None if method == BASE else person  # Zero-shot answers are everybody's.
        description = self.persona(person).description if method == ORACLE else ""

        def compute() -> dict[int | None, Outcome]:
            stage = f"Generating: {GENERATORS[method]}"
            if owner is not None:
                stage += f", {bench.name(owner)}"
            task = tasks.RunMethod(method, self._case(person, description))
            return {owner: bench.client_for(stage).run(task)}

        validation = bench.splits[0].validation
        inputs = [method, owner, description, self.prompts, self.train.label, validation.label]
        return bench.once(Outcome, inputs, compute)[owner]

    def run(self, methods: Sequence[str]) -> dict[tuple[str, int], Outcome]:
        """Run each method for each person, and zero-shot, which the rest are measured against."""
        all_described = all(self.persona(person).description for person in self.people)
        if ORACLE in methods and not all_described:
            self.bench.notes.append(
                "The oracle was left out: it needs everybody's description, from --personas."
            )
            methods = [method for method in methods if method != ORACLE]
        return {
            (method, person): self._run(method, person)
            for person in self.people
            for method in dict.fromkeys([BASE, *methods])
        }
