"""Have each generator answer the test prompts for a few people, and judge the answers.

The judges, counting rules and a model, took no part in training. Each is first tried on the
people's known choices, and ranks nothing unless it clearly beats chance.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from annotation.comparison.bench import Bench, typical_cost
from annotation.comparison.results import Generated, Generations, Matrix, Outputs, Referee
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from fast_core.comparison import judging
from fast_core.comparison.judging import Persona
from fast_core.comparison.plans import BASE, FAST, GENERATORS, ORACLE, Case, Outcome
from fast_core.data import Prompt, Question, prompt_text
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from fast_core.reward.farm import TIE, Choices
from fast_core.reward.population import fit_population
from fast_core.text import words
from fast_core.tuning.planning import ranked_prompts, tuning_reward
from fast_core.tuning.presets import TrainingPrompt

RULES = "counting rules"
EXAMPLES_SHOWN = 4  # To a judge, of a person who has no description.
EXAMPLE_CHARACTERS = 400
MOST_IN_MATRIX = 10
Runs = Mapping[tuple[str, int], Outcome]
Pair = tuple[Prompt, str, str]
Decide = Callable[[int, Sequence[Pair]], Sequence[float]]  # 1 where the first text wins.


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


@dataclass(frozen=True)
class _Judgement:
    referee: Referee
    wins: dict[str, Estimate]
    matrix: Matrix | None


def _description(contest: Contest, person: int) -> str:
    """Who a person is, for the judge: their persona, or else some of their picks."""
    if description := contest.persona(person).description:
        return description
    lines = ["They picked these answers to other requests:"]
    for pick in contest.bench.picks(contest.train, person)[:EXAMPLES_SHOWN]:
        lines.append(f"- {pick.text[:EXAMPLE_CHARACTERS]}")
    return "\n".join(lines)


def _by_model(contest: Contest, judge: str) -> Decide:
    bench = contest.bench

    def decide(person: int, pairs: Sequence[Pair]) -> Sequence[float]:
        if not pairs:
            return []
        description = _description(contest, person)
        duels = [judging.Duel(description, prompt, one, other) for prompt, one, other in pairs]

        def compute() -> dict[int | None, list[float]]:
            client = bench.client_for(f"Judging for {bench.name(person)}")
            backend = CachingBackend(bench.study, client)
            return {person: judging.ask_judge(judge, duels, backend, client.report).tolist()}

        return bench.once(list[float], [judge, person, duels], compute)[person]

    return decide


def _by_rule(contest: Contest) -> Decide:
    def decide(person: int, pairs: Sequence[Pair]) -> Sequence[float]:
        return [contest.persona(person).prefers(one, other) for _, one, other in pairs]

    return decide


def _known_choices(contest: Contest, people: Sequence[int], most: int) -> dict[int, list[Pair]]:
    """Held-out picks, each against one response that it beat, dealt evenly among the people."""
    rng = random.Random(contest.bench.setting.seed)
    test = contest.bench.splits[0].test(most)
    queues: list[list[tuple[int, Pair]]] = []
    for person in people:
        queues.append([])
        for pick in contest.bench.picks(test, person):
            if pick.beaten:
                queues[-1].append((person, (pick.prompt, pick.text, rng.choice(pick.beaten))))
    in_turns = [entry for turn in zip_longest(*queues) for entry in turn if entry]
    dealt: dict[int, list[Pair]] = {person: [] for person in people}
    for person, pair in in_turns[:most]:
        dealt[person].append(pair)
    return dealt


def _pairs(contest: Contest, one: Outcome, other: Outcome) -> list[Pair]:
    answers = zip(contest.prompts, one.answers, other.answers, strict=True)
    return [(prompt, first.text, second.text) for prompt, first, second in answers]


def _methods(runs: Runs) -> list[str]:
    """The methods that ran, zero-shot first."""
    return list(dict.fromkeys(method for method, _ in runs))


def _judgement(
    contest: Contest, runs: Runs, name: str, decide: Decide, people: Sequence[int], checks: int
) -> _Judgement | None:
    """Try a referee on known choices and, if it is trusted, on each method against zero-shot."""
    right: list[float] = []
    for person, pairs in _known_choices(contest, people, checks).items():
        right += decide(person, pairs)
    if not right:
        return None
    accuracy = win_rate(sum(right), len(right))
    referee = Referee(name, len(right), accuracy, judging.beats_chance(accuracy))
    if not referee.trusted:
        return _Judgement(referee, {}, None)

    def wins(method: str, made_for: int, judged_for: int) -> Sequence[float]:
        return decide(judged_for, _pairs(contest, runs[method, made_for], runs[BASE, made_for]))

    rates = {}
    for method in _methods(runs)[1:]:
        won = [outcome for person in people for outcome in wins(method, person, person)]
        rates[method] = win_rate(sum(won), len(won))
    if FAST not in rates:
        return _Judgement(referee, rates, None)

    shown = people[:MOST_IN_MATRIX]
    names = tuple(map(contest.bench.name, shown))
    cells = tuple(
        tuple(float(np.mean(wins(FAST, made_for, judged_for))) for judged_for in shown)
        for made_for in shown
    )
    return _Judgement(referee, rates, Matrix(name, names, names, cells))


def _elo(contest: Contest, runs: Runs, decide: Decide) -> dict[str, Estimate]:
    """Rate the methods. On each prompt each meets zero-shot and, in a shuffled ring, two others."""
    seed = contest.bench.setting.seed
    rng = random.Random(seed)
    methods = _methods(runs)
    challengers = range(1, len(methods))
    prompts = range(len(contest.prompts))
    meetings: list[tuple[int, int, int]] = []  # The prompt and the two methods, by number.
    won: list[float] = []
    for person in contest.people:
        answers = [runs[method, person] for method in methods]
        for challenger in challengers:
            won += decide(person, _pairs(contest, answers[challenger], answers[0]))
            meetings += [(prompt, challenger, 0) for prompt in prompts]
        in_rings = []
        for prompt in prompts:
            ring = rng.sample(challengers, len(challengers))
            neighbours = zip(ring, np.roll(ring, 1), strict=True)
            in_rings += [(prompt, one, other) for one, other in neighbours if one != other]
        pairs = [
            _pairs(contest, answers[one], answers[other])[prompt] for prompt, one, other in in_rings
        ]
        won += decide(person, pairs)
        meetings += in_rings
    table = np.array(meetings)
    ratings = judging.elo(table[:, 1:], np.array(won), table[:, 0], len(methods), seed)
    return dict(zip(methods, ratings, strict=True))


def judge(contest: Contest, runs: Runs, model: str) -> Generations:
    bench = contest.bench
    countable = [person for person in contest.people if contest.persona(person).counts]
    every_choice = len(bench.analysis.choices)
    by_model = _by_model(contest, model)
    rules = _judgement(contest, runs, RULES, _by_rule(contest), countable, every_choice)
    judged = _judgement(contest, runs, model, by_model, contest.people, bench.plan.judge_checks)
    ratings = _elo(contest, runs, by_model) if judged and judged.wins else {}

    rows = []
    for method in _methods(runs):
        method_runs = [runs[method, person] for person in contest.people]
        answers = [answer for run in method_runs for answer in run.answers]
        rows.append(
            Generated(
                method,
                by_rule=rules.wins.get(method) if rules else None,
                by_judge=judged.wins.get(method) if judged else None,
                elo=ratings.get(method),
                words=float(np.mean([len(words(answer.text)) for answer in answers])),
                finished=float(np.mean([answer.finished for answer in answers])),
                warned=sum(bool(run.tuned and run.tuned.warnings) for run in method_runs),
                cost=typical_cost([run.cost for run in method_runs]),
            )
        )
    judgements = [judgement for judgement in (rules, judged) if judgement]
    outputs = [
        Outputs(method, bench.name(person), tuple(answer.text for answer in run.answers), run.tuned)
        for (method, person), run in runs.items()
    ]
    return Generations(
        people=tuple(map(bench.name, contest.people)),
        prompts=tuple(map(prompt_text, contest.prompts)),
        methods=tuple(rows),
        referees=tuple(judgement.referee for judgement in judgements),
        matrices=tuple(judgement.matrix for judgement in judgements if judgement.matrix),
        outputs=tuple(outputs),
    )
