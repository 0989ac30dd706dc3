"""Charts of a benchmark. Each is a pure function from its results to a Plotly figure."""

from collections.abc import Mapping

import plotly.graph_objects as go

from annotation.benchmark.results import Matrix, Results
from annotation.pages.charts.charts import DIVERGING, MORE, QUIET, figure, learning_curve, named, rows
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.comparison.plans import FAST, METHODS

MOST_FIGURES = 6


def intervals(by_method: Mapping[str, Estimate], measure: str, even: float | None = None) -> go.Figure:
    """Best first, with ours in colour. `even` marks the value that means no better and no worse."""
    ranked = dict(sorted(by_method.items(), key=lambda item: -item[1].value))
    found = ranked.values()
    dots = go.Scatter(
        x=[e.value for e in found],
        y=list(range(len(ranked))),
        mode="markers",
        marker={"size": 11, "color": [MORE if method in ("farm", FAST) else QUIET for method in ranked]},
        error_x={"array": [e.high - e.value for e in found], "arrayminus": [e.value - e.low for e in found]}
        | {"color": QUIET, "width": 3, "thickness": 1.3},
        hovertemplate="%{x:.0%}<extra></extra>",
    )
    x = {"title_text": measure, "tickformat": ".0%", "zeroline": False}
    drawn = figure([dots], 70 + 27 * len(ranked), x, rows([METHODS[method] for method in ranked]))
    return drawn if even is None else drawn.add_vline(even, line={"color": QUIET, "dash": "dot", "width": 1})


def cross_person(matrix: Matrix) -> go.Figure:
    cells = go.Heatmap(
        z=matrix.wins, zmin=0, zmax=1, colorscale=DIVERGING, showscale=False, xgap=2, ygap=2,
        text=[[f"{won:.0%}" for won in row] for row in matrix.wins], texttemplate="%{text}", hoverinfo="skip",
    )  # fmt: skip
    y = rows(matrix.adapters) | {"title_text": "adapter of"}
    return figure(
        [cells], 190 + 44 * len(matrix.adapters), named(matrix.people, title_text="judged for", tickangle=-35), y
    )


def figures(results: Results) -> dict[str, go.Figure]:
    """By title."""
    found = {}
    if results.predictions:
        most = max(p.labels for p in results.predictions)
        accuracies = {p.method: p.accuracy for p in results.predictions if p.labels == most}
        found[f"Predicting choices from {most} labels"] = intervals(accuracies, "held-out accuracy")
    if results.sweep:
        curves = {
            METHODS[p.method]: {q.labels: q.accuracy.value for q in results.sweep if q.method == p.method}
            for p in results.sweep
        }
        found["Accuracy by number of labels"] = learning_curve(curves)
    if generations := results.generations:
        for referee, wins in (
            ("rule", {g.method: g.by_rule for g in generations.methods if g.by_rule}),
            ("judge", {g.method: g.by_judge for g in generations.methods if g.by_judge}),
        ):
            if wins:
                found[f"Generating, by {referee}"] = intervals(wins, "wins over zero-shot", even=0.5)
        found |= {f"Whose adapter wins for whom, by {m.referee}": cross_person(m) for m in generations.matrices}
    return found
