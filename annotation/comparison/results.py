"""What a benchmark found: as plain values that are also its JSON, and as tables of text."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from fast_core.comparison.plans import METHODS, Cost
from fast_core.evaluation.accuracy import Estimate
from fast_core.text import as_markdown, counted
from fast_core.tuning.presets import Tuned
from storage import jobs
from storage.study import Study

FINGERPRINT = "Fingerprint"  # Among the facts, except in results from version 0.1.0.

COSTS = ("trained parameters", "seconds a person", "peak GB")
MISSING = "–"


@dataclass(frozen=True)
class Predicted:
    method: str
    labels: int
    accuracy: Estimate
    log_loss: Estimate
    over_longer: Estimate
    by_person: dict[str, float]
    cost: Cost


@dataclass(frozen=True)
class Outputs:
    """One method's answers to the test prompts, for one person."""

    method: str
    person: str
    answers: tuple[str, ...]
    tuned: Tuned | None


@dataclass(frozen=True)
class Generated:
    """Win rates are against the zero-shot answer, ties counting half."""

    method: str
    by_rule: Estimate | None
    by_judge: Estimate | None
    elo: Estimate | None
    words: float
    finished: float
    warned: int  # People for whom tuning made something worse.
    cost: Cost


@dataclass(frozen=True)
class Referee:
    """How a judge or the rules did on people's known choices. Only a `trusted` one ranks."""

    name: str
    choices: int
    accuracy: Estimate
    trusted: bool


@dataclass(frozen=True)
class Matrix:
    """How often each person's FaST adapter, a row, beats zero-shot for each person, a column."""

    referee: str
    adapters: tuple[str, ...]
    people: tuple[str, ...]
    wins: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Generations:
    people: tuple[str, ...]
    prompts: tuple[str, ...]
    methods: tuple[Generated, ...]
    referees: tuple[Referee, ...]
    matrices: tuple[Matrix, ...]
    outputs: tuple[Outputs, ...]


@dataclass(frozen=True)
class Results:
    facts: dict[str, str]
    notes: tuple[str, ...]
    predictions: tuple[Predicted, ...]  # Every predictor, on the splits and sizes all ran.
    sweep: tuple[Predicted, ...]  # Those that run no model, on every split and size.
    generations: Generations | None

    def as_json(self, indent: int | None = None) -> str:
        return _JSON.dump_json(self, indent=indent).decode()


_JSON = TypeAdapter(Results)


def latest(study: Study) -> Results | None:
    stored = jobs.latest_benchmark(study)
    return _JSON.validate_json(stored) if stored else None


@dataclass(frozen=True)
class Table:
    title: str
    remark: str
    rows: Sequence[Sequence[str]]  # The first is the header.


def _shown(estimate: Estimate | None, scale: float = 100) -> str:
    if estimate is None:
        return MISSING
    interval = f"{scale * estimate.low:z.0f} to {scale * estimate.high:z.0f}"
    return f"{scale * estimate.value:z.0f} ({interval})"


def _costs(cost: Cost) -> tuple[str, ...]:
    seconds = f"{cost.seconds:.0f}" if cost.seconds > 10 else f"{cost.seconds:.2f}"
    return f"{cost.parameters:,}", seconds, f"{cost.gigabytes:.1f}"


def _head_to_head(predictions: Sequence[Predicted]) -> Table:
    header = ("method", "labels", "accuracy, %", "points over longer", "log loss", *COSTS)
    rows: list[Sequence[str]] = [header]
    for row in sorted(predictions, key=lambda row: (row.labels, -row.accuracy.value)):
        rows.append(
            (
                METHODS[row.method],
                str(row.labels),
                _shown(row.accuracy),
                _shown(row.over_longer),
                f"{row.log_loss.value:.2f}",
                *_costs(row.cost),
            )
        )
    remark = "Every method on the same held-out picks, with 95% intervals."
    return Table("Predicting choices", remark, rows)


def _sweep(predictions: Sequence[Predicted]) -> Table:
    sizes = dict.fromkeys(row.labels for row in predictions)
    rows = [("method", *(counted(size, "label") for size in sizes))]
    for method in dict.fromkeys(row.method for row in predictions):
        accuracies = [_shown(row.accuracy) for row in predictions if row.method == method]
        rows.append((METHODS[method], *accuracies))
    return Table("Accuracy by number of labels", "In per cent, over every split.", rows)


def _generations(generations: Generations) -> Table:
    methods = generations.methods
    columns = {
        "wins by rule, %": [_shown(row.by_rule) for row in methods],
        "wins by judge, %": [_shown(row.by_judge) for row in methods],
        "Elo": [_shown(row.elo, scale=1) for row in methods],
    }
    verdicts = {name: column for name, column in columns.items() if set(column) != {MISSING}}
    rows = [("method", *verdicts, "words", "answers that end", "warnings", *COSTS)]
    for i, row in enumerate(methods):
        rows.append(
            (
                METHODS[row.method],
                *(column[i] for column in verdicts.values()),
                f"{row.words:.0f}",
                f"{row.finished:.0%}",
                str(row.warned),
                *_costs(row.cost),
            )
        )

    sentences = [f"For {' and '.join(generations.people)}."]
    for referee in generations.referees:
        ending = "." if referee.trusted else ", which is too near chance to rank anything."
        sentences.append(
            f"Per cent of {referee.choices} known choices that {referee.name} got right: "
            f"{_shown(referee.accuracy)}{ending}"
        )
    if verdicts:
        sentences.append("Wins are against zero-shot, ties counting half.")
    else:
        sentences.append("So there is no ranking.")
    return Table("Generating", " ".join(sentences), rows)


def _matrix(matrix: Matrix) -> Table:
    rows = [("adapter of", *(f"for {name}" for name in matrix.people))]
    for name, wins in zip(matrix.adapters, matrix.wins, strict=True):
        rows.append((name, *(f"{share:.0%}" for share in wins)))
    return Table(
        f"Whose adapter wins for whom, by {matrix.referee}",
        "How often each FaST adapter beats zero-shot for each person. "
        "It should win on the diagonal.",
        rows,
    )


def as_tables(results: Results) -> list[Table]:
    shown = []
    if results.predictions:
        shown.append(_head_to_head(results.predictions))
    if results.sweep:
        shown.append(_sweep(results.sweep))
    if results.generations:
        shown.append(_generations(results.generations))
        shown += map(_matrix, results.generations.matrices)
    return shown


def markdown(results: Results) -> str:
    lines = ["# Benchmark", ""]
    lines += [f"- {name}: {as_markdown(fact)}" for name, fact in results.facts.items()]
    lines += [f"- {as_markdown(note)}" for note in results.notes]
    for table in as_tables(results):
        header, *rows = (f"| {' | '.join(map(as_markdown, row))} |" for row in table.rows)
        lines += ["", f"## {as_markdown(table.title)}", "", as_markdown(table.remark), ""]
        lines += [header, "|---" * len(table.rows[0]) + "|", *rows]
    return "\n".join(lines) + "\n"
