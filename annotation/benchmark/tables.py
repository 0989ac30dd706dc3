"""A benchmark's results as tables of text, which the terminal, the Markdown file and the pages all show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from annotation.benchmark.results import Generations, Predicted, Results
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.comparison.cases import Cost
from fast_core.evaluation.comparison.plans import METHODS

COSTS = ("trained parameters", "seconds a person", "peak GB")


@dataclass(frozen=True)
class Table:
    title: str
    remark: str
    rows: Sequence[Sequence[str]]  # The first is the header.


def _shown(estimate: Estimate | None, scale: float = 100) -> str:
    if estimate is None:
        return "–"
    value, low, high = (f"{scale * number:z.0f}" for number in vars(estimate).values())
    return f"{value} ({low} to {high})"


def _costs(cost: Cost) -> tuple[str, ...]:
    return f"{cost.parameters:,}", f"{cost.seconds:.{0 if cost.seconds > 10 else 2}f}", f"{cost.gigabytes:.1f}"


def _head_to_head(found: Sequence[Predicted]) -> Table:
    rows = [
        (
            METHODS[p.method],
            str(p.labels),
            _shown(p.accuracy),
            _shown(p.over_longer),
            f"{p.log_loss.value:.2f}",
            *_costs(p.cost),
        )
        for p in sorted(found, key=lambda p: (p.labels, -p.accuracy.value))
    ]
    header = ("method", "labels", "accuracy, %", "points over longer", "log loss", *COSTS)
    return Table("Predicting choices", "Every method on the same held-out picks, with 95% intervals.", [header, *rows])


def _sweep(found: Sequence[Predicted]) -> Table:
    sizes, methods = dict.fromkeys(p.labels for p in found), dict.fromkeys(p.method for p in found)
    rows = [(METHODS[method], *(_shown(p.accuracy) for p in found if p.method == method)) for method in methods]
    header = ("method", *(f"{size} labels" for size in sizes))
    return Table("Accuracy by number of labels", "In per cent, over every split.", [header, *rows])


def _generations(found: Generations) -> list[Table]:
    checks = [
        f"Per cent of {r.choices} known choices that {r.name} got right: {_shown(r.accuracy)}"
        + ("." if r.trusted else ", which is too near chance to rank anything.")
        for r in found.referees
    ]
    verdicts = {
        "wins by rule, %": [_shown(g.by_rule) for g in found.methods],
        "wins by judge, %": [_shown(g.by_judge) for g in found.methods],
        "Elo": [_shown(g.elo, 1) for g in found.methods],
    }
    verdicts = {name: column for name, column in verdicts.items() if set(column) != {"–"}}
    rows = [
        (
            METHODS[g.method],
            *(column[i] for column in verdicts.values()),
            f"{g.words:.0f}",
            f"{g.finished:.0%}",
            str(g.warned),
            *_costs(g.cost),
        )
        for i, g in enumerate(found.methods)
    ]
    wins = ["Wins are against zero-shot, ties counting half."] if verdicts else ["So there is no ranking."]
    remark = " ".join([f"For {' and '.join(found.people)}.", *checks, *wins])
    header = ("method", *verdicts, "words", "answers that end", "warnings", *COSTS)
    matrices = [
        Table(
            f"Whose adapter wins for whom, by {matrix.referee}",
            "How often each FaST adapter beats zero-shot for each person. It should win on the diagonal.",
            [("adapter of", *(f"for {name}" for name in matrix.people))]
            + [(name, *(f"{won:.0%}" for won in row)) for name, row in zip(matrix.adapters, matrix.wins, strict=True)],
        )
        for matrix in found.matrices
    ]
    return [Table("Generating", remark, [header, *rows]), *matrices]


def tables(results: Results) -> list[Table]:
    return [
        *([_head_to_head(results.predictions)] if results.predictions else []),
        *([_sweep(results.sweep)] if results.sweep else []),
        *(_generations(results.generations) if results.generations else []),
    ]


def as_text(text: str) -> str:
    """Escaped, so that a name stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&#$~@]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def markdown(results: Results) -> str:
    lines = ["# Benchmark", "", *(f"- {name}: {as_text(fact)}" for name, fact in results.facts.items())]
    lines += [f"- {as_text(note)}" for note in results.notes]
    for table in tables(results):
        header, *rows = (f"| {' | '.join(map(as_text, row))} |" for row in table.rows)
        lines += ["", f"## {as_text(table.title)}", "", as_text(table.remark), ""]
        lines += [header, "|---" * len(table.rows[0]) + "|", *rows]
    return "\n".join(lines) + "\n"
