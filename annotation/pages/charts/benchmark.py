"""Charts of a benchmark."""

from collections import defaultdict
from collections.abc import Mapping

import plotly.graph_objects as go

from annotation.benchmark.results import Generations, Matrix, Results
from annotation.pages.charts.accuracy import learning_curve
from annotation.pages.charts.layout import (
    DIVERGING,
    MORE,
    QUIET,
    WHISKERS,
    figure,
    named_axis,
    named_rows,
)
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.comparison.plans import FAST, METHODS

MOST_FIGURES = 6


def intervals(by_method: Mapping[str, Estimate], measure: str) -> go.Figure:
    """A dot with its interval for each method: best first, and ours in colour."""
    methods = sorted(by_method, key=lambda method: -by_method[method].value)
    estimates = [by_method[method] for method in methods]
    dots = go.Scatter(
        x=[estimate.value for estimate in estimates],
        y=list(range(len(methods))),
        mode="markers",
        marker_size=11,
        marker_color=[MORE if method in ("farm", FAST) else QUIET for method in methods],
        error_x={
            "array": [estimate.high - estimate.value for estimate in estimates],
            "arrayminus": [estimate.value - estimate.low for estimate in estimates],
            **WHISKERS,
        },
        hovertemplate="%{x:.0%}<extra></extra>",
    )
    return figure(
        [dots],
        height=70 + 27 * len(methods),
        x={"title_text": measure, "tickformat": ".0%", "zeroline": False},
        y=named_rows([METHODS[method] for method in methods]),
    )


def cross_person(matrix: Matrix) -> go.Figure:
    cells = go.Heatmap(
        z=matrix.wins,
        zmin=0,
        zmax=1,
        colorscale=DIVERGING,
        showscale=False,
        xgap=2,
        ygap=2,
        text=[[f"{share:.0%}" for share in row] for row in matrix.wins],
        texttemplate="%{text}",
        hoverinfo="skip",
    )
    return figure(
        [cells],
        height=190 + 44 * len(matrix.adapters),
        x=named_axis(matrix.people, title_text="judged for", tickangle=-35),
        y=named_rows(matrix.adapters) | {"title_text": "adapter of"},
    )


def _generating(generations: Generations) -> dict[str, go.Figure]:
    by_rule = {row.method: row.by_rule for row in generations.methods if row.by_rule}
    by_judge = {row.method: row.by_judge for row in generations.methods if row.by_judge}
    charts = {}
    for referee, wins in (("rule", by_rule), ("judge", by_judge)):
        if wins:
            chart = intervals(wins, "wins over zero-shot")
            chart.add_vline(0.5, line={"color": QUIET, "dash": "dot", "width": 1})
            charts[f"Generating, by {referee}"] = chart
    for matrix in generations.matrices:
        charts[f"Whose adapter wins for whom, by {matrix.referee}"] = cross_person(matrix)
    return charts


def figures(results: Results) -> dict[str, go.Figure]:
    """Every chart of a benchmark, by its title."""
    charts = {}
    if results.predictions:
        most = max(row.labels for row in results.predictions)
        at_most = {row.method: row.accuracy for row in results.predictions if row.labels == most}
        charts[f"Predicting choices from {most} labels"] = intervals(at_most, "held-out accuracy")
    if results.sweep:
        curves: dict[str, dict[int, float]] = defaultdict(dict)
        for row in results.sweep:
            curves[METHODS[row.method]][row.labels] = row.accuracy.value
        charts["Accuracy by number of labels"] = learning_curve(curves)
    if results.generations:
        charts |= _generating(results.generations)
    return charts
