"""Score generated answers with things that took no part in training: counting rules, and a model judge.

Each is first tried on the people's known choices, and ranks nothing unless it clearly beats chance there.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from annotation.benchmark.bench import usual
from annotation.benchmark.generating import Contest, Run
from annotation.benchmark.results import Generated, Generations, Matrix, Outputs, Referee
from fast_core.data import Prompt, prompt_text
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.checks import win_rate
from fast_core.evaluation.comparison import verdicts
from fast_core.evaluation.comparison.personas import Persona
from fast_core.evaluation.comparison.plans import BASE, FAST
from fast_core.scoring.measured import words

RULES = "counting rules"
EXAMPLES_SHOWN, EXAMPLE_CHARACTERS = 4, 400  # To a judge, of a person who has no description.
MOST_IN_MATRIX = 10
Runs = Mapping[tuple[str, int], Run]
Pair = tuple[Prompt, str, str]
Decide = Callable[[int, Sequence[Pair]], Sequence[float]]  # For a person: 1 where the first text wins.


@dataclass(frozen=True)
class _Judgement:
    referee: Referee
    wins: dict[str, Estimate]
    matrix: Matrix | None


def _by_model(contest: Contest, judge: str) -> Decide:
    def described(person: int) -> str:
        if description := contest.personas.get(person, Persona()).description:
            return description
        liked = (pick.text[:EXAMPLE_CHARACTERS] for pick in contest.picks(contest.train, person)[:EXAMPLES_SHOWN])
        return "\n".join(["They picked these answers to other requests:", *(f"- {text}" for text in liked)])

    def decide(person: int, pairs: Sequence[Pair]) -> Sequence[float]:
        duels = [verdicts.Duel(described(person), *pair) for pair in pairs]

        def compute() -> dict[int | None, list[float]]:
            work = contest.bench.doing(f"Judging for {contest.bench.name(person)}")
            return {person: verdicts.ask_judge(judge, duels, work, work.report).tolist()}

        return contest.bench.once(list[float], [judge, person, duels], compute)[person] if duels else []

    return decide


def _known_choices(contest: Contest, people: Sequence[int], most: int) -> dict[int, list[Pair]]:
    """Held-out picks, each against one response that it beat, dealt evenly among the people."""
    rng, test = random.Random(contest.bench.setting.seed), contest.bench.splits[0].test(most)
    own = [
        [
            (person, (pick.prompt, pick.text, rng.choice(beaten)))
            for pick in contest.picks(test, person)
            if (beaten := [text for text in pick.shown if text != pick.text])
        ]
        for person in people
    ]
    dealt = [entry for turn in zip_longest(*own) for entry in turn if entry][:most]
    return {person: [pair for owner, pair in dealt if owner == person] for person in people}


def _pairs(contest: Contest, one: Run, other: Run) -> list[Pair]:
    return [(p, a.text, b.text) for p, a, b in zip(contest.prompts, one.answers, other.answers, strict=True)]


def _judge(
    contest: Contest, runs: Runs, name: str, decide: Decide, people: Sequence[int], checks: int
) -> _Judgement | None:
    right = [won for person, pairs in _known_choices(contest, people, checks).items() for won in decide(person, pairs)]
    if not right:
        return None
    accuracy = win_rate(sum(right), len(right))
    referee = Referee(name, len(right), accuracy, verdicts.beats_chance(accuracy))
    if not referee.trusted:
        return _Judgement(referee, {}, None)

    def wins(method: str, made_for: int, person: int) -> Sequence[float]:
        return decide(person, _pairs(contest, runs[method, made_for], runs[BASE, made_for]))

    rates = {}
    for method in {method: None for method, _ in runs if method != BASE}:
        won = [one for person in people for one in wins(method, person, person)]
        rates[method] = win_rate(sum(won), len(won))
    matrix, shown = None, people[:MOST_IN_MATRIX]
    if FAST in rates:
        names = tuple(map(contest.bench.name, shown))
        cells = tuple(tuple(float(np.mean(wins(FAST, row, column))) for column in shown) for row in shown)
        matrix = Matrix(name, names, names, cells)
    return _Judgement(referee, rates, matrix)


def _elo(contest: Contest, runs: Runs, methods: Sequence[str], decide: Decide) -> dict[str, Estimate]:
    """On each prompt every method meets zero-shot and, in a ring shuffled anew, two of the others."""
    rng, sides, won, prompts = random.Random(contest.bench.setting.seed), [], list[float](), list[int]()
    others, places = range(1, len(methods)), range(len(contest.prompts))
    for person in contest.people:
        own = [runs[method, person] for method in methods]
        for i in others:
            won += decide(person, _pairs(contest, own[i], own[0]))
            sides += [(i, 0)] * len(places)
            prompts += places
        rings = [rng.sample(others, len(others)) for _ in places]
        meetings = [(p, a, b) for p in places for a, b in zip(rings[p], np.roll(rings[p], 1), strict=True) if a != b]
        won += decide(person, [_pairs(contest, own[a], own[b])[p] for p, a, b in meetings])
        sides += [(a, b) for _, a, b in meetings]
        prompts += [p for p, _, _ in meetings]
    ratings = verdicts.elo(np.array(sides), np.array(won), np.array(prompts), len(methods), contest.bench.setting.seed)
    return dict(zip(methods, ratings, strict=True))


def judge(contest: Contest, runs: Runs, model: str) -> Generations:
    bench, methods = contest.bench, list({method: None for method, _ in runs})
    countable = [person for person in contest.people if contest.personas.get(person, Persona()).counts]

    def by_rule(person: int, pairs: Sequence[Pair]) -> list[float]:
        return [contest.personas[person].prefers(one, other) for _, one, other in pairs]

    by_model = _by_model(contest, model)
    rules = _judge(contest, runs, RULES, by_rule, countable, len(bench.analysis.choices))
    judged = _judge(contest, runs, model, by_model, contest.people, bench.plan.judge_checks)
    ratings = _elo(contest, runs, methods, by_model) if judged and judged.wins else {}

    rows = []
    for method in methods:
        own = [runs[method, person] for person in contest.people]
        answers = [answer for run in own for answer in run.answers]
        rows.append(
            Generated(
                method,
                by_rule=rules.wins.get(method) if rules else None,
                by_judge=judged.wins.get(method) if judged else None,
                elo=ratings.get(method),
                words=float(np.mean([len(words(answer.text)) for answer in answers])),
                finished=float(np.mean([answer.finished for answer in answers])),
                warned=sum(bool(run.tuned and run.tuned.warnings) for run in own),
                cost=usual([run.cost for run in own]),
            )
        )
    found = [judgement for judgement in (rules, judged) if judgement]
    return Generations(
        tuple(map(bench.name, contest.people)),
        tuple(map(prompt_text, contest.prompts)),
        tuple(rows),
        tuple(judgement.referee for judgement in found),
        tuple(judgement.matrix for judgement in found if judgement.matrix),
        tuple(
            Outputs(method, bench.name(person), tuple(answer.text for answer in run.answers), run.tuned)
            for (method, person), run in runs.items()
        ),
    )
