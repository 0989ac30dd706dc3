"""Run the predictors over splits and numbers of labels, and score them on the held-out picks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotation.benchmark.bench import Bench, typical_cost
from annotation.benchmark.results import Predicted
from annotation.learning import methods
from annotation.learning.backend import CachingBackend
from annotation.runtime import tasks
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import estimator, outcomes
from fast_core.evaluation.comparison.cases import Cost, Quiz
from fast_core.evaluation.comparison.plans import CHEAP_PREDICTORS, PREDICTORS
from fast_core.features import catalogue, relevance
from fast_core.reward.farm import Choices

# CPM's features are general qualities of a good answer, fixed before any questionnaire is seen.
CPM_FEATURES = (
    "Practical advice",
    "Specific detail",
    "Answer first",
    "Evidence",
    "Child-friendly",
    "Coherence",
    "Polished writing",
    "Reasons given",
    "Balance between views",
    "Tailored advice",
    "Repetition",
    "Filler",
)


@dataclass(frozen=True)
class _Run:
    """One method's predictions for one person on one split."""

    chances: list[list[float]]
    cost: Cost


@dataclass(frozen=True)
class _Outcome:
    """How one method did on each held-out pick."""

    credit: np.ndarray
    loss: np.ndarray
    cost: Cost


def _cpm_z(bench: Bench) -> np.ndarray:
    """Rate CPM's features by FaRM's scorer, so that only the choice of features differs."""
    embedder = bench.setting.embedder
    method = replace(methods.beside(bench.features, bench.client.options, 0), embedder=embedder)
    fixed = [feature for feature in catalogue(embedder) if feature.name in CPM_FEATURES]
    features = [relevance(embedder), *map(method.assign, fixed)]
    return CachingBackend(bench.study, bench.client).z(features, bench.responses)


class _Predictors:
    def __init__(self, bench: Bench, cpm_z: np.ndarray) -> None:
        self._bench = bench
        self._cpm_z = cpm_z

    def table(
        self, methods: Sequence[str], splits: int, sizes: Sequence[int], most_tested: int
    ) -> tuple[Predicted, ...]:
        """Score these methods with each number of labels, on the first few splits."""
        bench = self._bench
        tests = [split.test(most_tested) for split in bench.splits[:splits]]
        columns = {name: [vars(test)[name] for test in tests] for name in vars(tests[0])}
        test = Choices(**{name: np.concatenate(pieces) for name, pieces in columns.items()})
        estimate = estimator(test, bench.setting.seed)

        def outcome(method: str, size: int) -> _Outcome:
            runs = []
            for number in range(splits):
                runs += self._runs(method, number, size, tests[number])
            credit, loss = outcomes(np.concatenate([run.chances for run in runs]), test.chosen)
            return _Outcome(credit, loss, typical_cost([run.cost for run in runs]))

        rows = []
        for size in sizes if methods else ():
            longer = outcome("longer", size)
            for method in methods:
                result = outcome(method, size)
                by_person = {
                    bench.name(person): float(result.credit[picks].mean())
                    for person, picks in test.by_person().items()
                }
                rows.append(
                    Predicted(
                        method=method,
                        labels=size,
                        accuracy=estimate(result.credit),
                        log_loss=estimate(result.loss),
                        over_longer=estimate(result.credit - longer.credit),
                        by_person=by_person,
                        cost=result.cost,
                    )
                )
        return tuple(rows)

    def _runs(self, method: str, number: int, size: int, test: Choices) -> list[_Run]:
        """Run a method on one split, for each person in the order of the test."""
        train = self._bench.splits[number].train(size)
        stage = f"Predicting: {PREDICTORS[method]}, split {number + 1}, {size} labels"
        people = test.by_person()
        if not people:
            return []
        if method in CHEAP_PREDICTORS:  # Everybody at once.
            runs = self._predict(method, train, test, stage)
            if people.keys() - runs.keys():
                raise StudioError("Somebody was erased during the benchmark. Run it again.")
            return [runs[person] for person in people]

        one_by_one = []
        for person, rows in people.items():
            their_stage = f"{stage}, {self._bench.name(person)}"
            runs = self._predict(method, train[train.person == person], test[rows], their_stage)
            one_by_one.append(runs[person])
        return one_by_one

    def _predict(
        self, method: str, train: Choices, test: Choices, stage: str
    ) -> dict[int | None, _Run]:
        bench = self._bench

        def compute() -> dict[int | None, _Run]:
            quiz = Quiz(
                setting=bench.setting,
                responses=[] if method in CHEAP_PREDICTORS else bench.responses,
                texts=bench.texts,
                fixed=self._cpm_z,
                train=train,
                test=replace(test, chosen=np.zeros_like(test.chosen)),
            )
            probabilities, cost = bench.client_for(stage).run(tasks.RunPredictor(method, quiz))
            return {
                person: _Run(probabilities[rows].tolist(), cost)
                for person, rows in test.by_person().items()
            }

        return bench.once(_Run, [method, train.label, test.label], compute)


def run(
    bench: Bench, methods: Sequence[str]
) -> tuple[tuple[Predicted, ...], tuple[Predicted, ...]]:
    """The head-to-head table of all these methods, and the sweep of those that run no model."""
    plan = bench.plan
    if not any(len(split.test(1)) for split in bench.splits[: plan.model_splits]):
        raise StudioError(
            "There are too few labels to benchmark: somebody must have picked a response on both a "
            "training and a test prompt. Label more, or import labels."
        )
    cpm_z = _cpm_z(bench) if "cpm" in methods else np.zeros((len(bench.responses), 0))
    predictors = _Predictors(bench, cpm_z)
    cheap = [method for method in methods if method in CHEAP_PREDICTORS]
    sweep = predictors.table(cheap, plan.splits, plan.labels, len(bench.analysis.choices))
    head_to_head = predictors.table(methods, plan.model_splits, plan.model_labels, plan.test_labels)
    return head_to_head, sweep
