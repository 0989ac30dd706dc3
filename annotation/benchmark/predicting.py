"""Run the predictors over splits and numbers of labels, and score their chances against the held-out picks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from annotation.benchmark.bench import Bench, usual
from annotation.benchmark.results import Predicted
from fast_core.discovery.first_round import Method
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import estimator, outcomes
from fast_core.evaluation.comparison.cases import Cost, Quiz
from fast_core.evaluation.comparison.plans import CHEAP_PREDICTORS, PREDICTORS
from fast_core.features import catalogue, relevance
from fast_core.reward.farm import Choices
from fast_core.scoring import scorers

# CPM's features are general qualities of a good answer, fixed before any questionnaire is seen.
CPM_FEATURES = (
    *("Practical advice", "Specific detail", "Answer first", "Evidence", "Child-friendly", "Coherence"),
    *("Polished writing", "Reasons given", "Balance between views", "Tailored advice", "Repetition", "Filler"),
)


@dataclass(frozen=True)
class _Run:
    chances: list[list[float]]
    cost: Cost


def _cpm_scores(bench: Bench) -> np.ndarray:
    """Rated by the scorer that rates FaRM's features, so that only the choice of features differs."""
    embedder = bench.setting.embedder
    rater = Method.of(bench.features, embedder)
    features = [relevance(embedder), *(rater.assign(f) for f in catalogue(embedder) if f.name in CPM_FEATURES)]
    scores = bench.work.score(features, bench.analysis.scored.questionnaire.responses).values
    return scorers.scale(features, scores)(scores)


def run(bench: Bench, methods: Sequence[str]) -> tuple[tuple[Predicted, ...], tuple[Predicted, ...]]:
    """The head-to-head table of all these methods, and the sweep of those that run no model."""
    plan, responses = bench.plan, bench.analysis.scored.questionnaire.responses
    if not any(len(split.test(1)) for split in bench.splits[: plan.model_splits]):
        raise StudioError(
            "There are too few labels to benchmark: somebody must have picked a response on both a training "
            "and a test prompt. Label more, or import labels."
        )
    fixed = _cpm_scores(bench) if "cpm" in methods else np.zeros((len(responses), 0))

    def predict(method: str, train: Choices, test: Choices, stage: str) -> dict[int | None, _Run]:
        def compute() -> dict[int | None, _Run]:
            texts = [] if method in CHEAP_PREDICTORS else responses
            quiz = Quiz(bench.setting, texts, bench.texts, fixed, train, replace(test, chosen=0 * test.chosen))
            made, cost = bench.doing(stage).call("run_method", method, quiz)
            return {person: _Run(made.chances[rows].tolist(), cost) for person, rows in test.by_person().items()}

        return bench.once(_Run, [method, train.label, test.label], compute)

    @cache
    def runs(method: str, number: int, size: int, most: int) -> list[_Run]:
        """One for each person, in the order of the test."""
        train, test = bench.splits[number].train(size), bench.splits[number].test(most)
        stage, people = f"Predicting: {PREDICTORS[method]}, split {number + 1}, {size} labels", test.by_person()
        if method in CHEAP_PREDICTORS:
            found = predict(method, train, test, stage) if people else {}
            if people.keys() - found.keys():
                raise StudioError("Somebody was erased during the benchmark. Run it again.")
            return [found[person] for person in people]
        return [
            predict(method, train[train.person == person], test[rows], f"{stage}, {bench.name(person)}")[person]
            for person, rows in people.items()
        ]

    def table(these: Sequence[str], splits: int, sizes: Sequence[int], most: int) -> tuple[Predicted, ...]:
        tests = [split.test(most) for split in bench.splits[:splits]]
        test = Choices(**{name: np.concatenate([vars(t)[name] for t in tests]) for name in vars(tests[0])})
        estimate = estimator(test, bench.setting.seed)

        def scored(method: str, size: int) -> tuple[np.ndarray, np.ndarray, Cost]:
            found = [one for number in range(splits) for one in runs(method, number, size, most)]
            chances = np.concatenate([one.chances for one in found])
            return *outcomes(chances, test.chosen), usual([one.cost for one in found])

        rows = []
        for size in sizes:
            for method in these:
                credit, loss, cost = scored(method, size)
                estimates = map(estimate, (credit, loss, credit - scored("longer", size)[0]))
                by_person = {bench.name(person): float(credit[own].mean()) for person, own in test.by_person().items()}
                rows.append(Predicted(method, size, *estimates, by_person, cost))  # type: ignore[call-arg,arg-type]
        return tuple(rows)

    cheap = [method for method in methods if method in CHEAP_PREDICTORS]
    sweep = table(cheap, plan.splits, plan.labels, len(bench.analysis.choices))
    return table(methods, plan.model_splits, plan.model_labels, plan.test_labels), sweep
