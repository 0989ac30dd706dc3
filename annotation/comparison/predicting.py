"""Run the predictors over splits and numbers of labels, and score them on the held-out picks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from annotation.comparison.bench import Bench, typical_cost
from annotation.comparison.results import Predicted
from annotation.learning import methods
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from fast_core.comparison.baselines import BASELINES, CPM_FEATURES
from fast_core.comparison.plans import PREDICTORS, Case, Cost, Meter, Outcome
from fast_core.data import Progress, Question
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import GAIN, SHARE, Texts, estimator, outcomes
from fast_core.features import catalogue, relevance
from fast_core.reward.farm import Choices, joined
from fast_core.text import counted


def _texts_for(bench: Bench, method: str) -> Texts:
    """CPM's features are rated by FaRM's scorer, so that only the choice of features differs."""
    if method != "cpm":
        return bench.texts
    embedder = bench.setting.embedder
    scoring = replace(methods.beside(bench.features, bench.client.options, 0), embedder=embedder)
    fixed = [feature for feature in catalogue(embedder) if feature.name in CPM_FEATURES]
    features = [relevance(embedder), *map(scoring.assign, fixed)]
    z = CachingBackend(bench.study, bench.client).z(features, bench.responses)
    return replace(bench.texts, z=z)


def _from_scores(
    bench: Bench, method: str, train: Choices, test: Choices, stage: str
) -> list[Outcome]:
    """Run a baseline for everybody at once."""
    people = test.by_person()

    def compute() -> dict[int | None, Outcome]:
        bench.client.report(Progress(stage))
        texts = _texts_for(bench, method)
        with Meter() as meter:
            chances = BASELINES[method](texts, train, replace(test, chosen=0 * test.chosen))
        parameters = 0 if method in ("longer", "random") else texts.z.shape[1]
        cost = Cost(parameters, meter.seconds / len(people), meter.gigabytes)
        return {person: Outcome(cost, chances[rows].tolist()) for person, rows in people.items()}

    by_person = bench.once(Outcome, [method, train.label, test.label], compute)
    if people.keys() - by_person.keys():
        raise StudioError("Somebody was erased during the benchmark. Run it again.")
    return [by_person[person] for person in people]


def _by_a_model(
    bench: Bench, method: str, train: Choices, test: Choices, stage: str
) -> list[Outcome]:
    """Run a method in the worker, for one person after another."""

    def compute(person: int) -> dict[int | None, Outcome]:
        questions = [Question(pick.prompt, pick.shown) for pick in bench.picks(test, person)]
        case = Case(bench.setting, bench.picks(train, person), questions)
        client = bench.client_for(f"{stage}, {bench.name(person)}")
        return {person: client.run(tasks.RunMethod(method, case))}

    found = []
    for person, rows in test.by_person().items():
        inputs = [method, train.label[train.person == person], test.label[rows]]
        found.append(bench.once(Outcome, inputs, partial(compute, person))[person])
    return found


def _table(
    bench: Bench, names: Sequence[str], splits: int, sizes: Sequence[int], most_tested: int
) -> tuple[Predicted, ...]:
    """Score these methods with each number of labels, on the first few splits."""
    tests = [split.test(most_tested) for split in bench.splits[:splits]]
    tested = joined(*tests)
    estimate = estimator(tested, bench.setting.seed)

    def scored(method: str, size: int) -> tuple[np.ndarray, np.ndarray, Cost]:
        predict = _from_scores if method in BASELINES else _by_a_model
        found = []
        for number, test in enumerate(tests):
            part = f"split {number + 1}, {counted(size, 'label')}"
            stage = f"Predicting: {PREDICTORS[method]}, {part}"
            if len(test):
                found += predict(bench, method, bench.splits[number].train(size), test, stage)
        width = tested.shown.shape[1]
        chances = [np.pad(row, (0, width - len(row))) for one in found for row in one.chances]
        credit, loss = outcomes(np.array(chances), tested.chosen)
        return credit, loss, typical_cost([one.cost for one in found])

    rows = []
    for size in sizes if names else ():
        longer, _, _ = scored("longer", size)
        for method in names:
            credit, loss, cost = scored(method, size)
            by_person = {
                bench.name(person): float(credit[picks].mean())
                for person, picks in tested.by_person().items()
            }
            over_longer = estimate(credit - longer, None if method == "longer" else GAIN)
            figures = estimate(credit, SHARE), estimate(loss), over_longer
            rows.append(Predicted(method, size, *figures, by_person, cost))
    return tuple(rows)


def run(bench: Bench, names: Sequence[str]) -> tuple[tuple[Predicted, ...], tuple[Predicted, ...]]:
    """The head-to-head table of all these methods, and the sweep of those that run no model."""
    plan = bench.plan
    if not any(len(split.test(1)) for split in bench.splits[: plan.model_splits]):
        raise StudioError(
            "There are too few labels to benchmark: somebody must have picked a response on both a "
            "training and a test prompt. Label more, or import labels."
        )
    cheap = [name for name in names if name in BASELINES]
    sweep = _table(bench, cheap, plan.splits, plan.labels, len(bench.analysis.choices))
    return _table(bench, names, plan.model_splits, plan.model_labels, plan.test_labels), sweep
