"""Charts of a study's features, of its held-out accuracy and of a benchmark."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple

import numpy as np
import plotly.graph_objects as go

from annotation.comparison.results import Generations, Matrix, Results
from annotation.display.chart_layout import (
    DIVERGING,
    MORE,
    QUIET,
    SERIES,
    figure,
    named_axis,
    named_rows,
    whiskers,
)
from fast_core.comparison.plans import FAST, METHODS
from fast_core.evaluation.accuracy import OURS, Estimate, Result
from fast_core.text import counted

MOST_FIGURES = 6


def distribution(scores: np.ndarray) -> go.Figure:
    """A histogram of one feature's scores."""
    counts, edges = np.histogram(scores[~np.isnan(scores)].astype(float), bins=30)
    middles = (edges[1:] + edges[:-1]) / 2
    bars = go.Bar(x=middles.tolist(), y=counts.tolist(), marker_color=MORE)
    x = {"title_text": "score", "zeroline": False}
    return figure([bars], height=240, x=x, y={"title_text": "responses"}, bargap=0.05)


def correlations(names: Sequence[str], matrix: np.ndarray) -> go.Figure:
    cells = go.Heatmap(
        z=matrix.round(2).tolist(),
        zmin=-1,
        zmax=1,
        colorscale=DIVERGING,
        colorbar_thickness=10,
        xgap=1,
        ygap=1,
        hovertemplate="%{y} and %{x}: %{z}<extra></extra>",
    )
    return figure(
        [cells],
        height=190 + 18 * len(names),
        x=named_axis(names, tickangle=-60),
        y=named_rows(names),
        font_size=11,
    )


def learning_curve(curves: Mapping[str, Mapping[int, float]]) -> go.Figure:
    """A line for each method, ours in bold."""
    traces = [
        go.Scatter(
            x=list(points),
            y=list(points.values()),
            name=name,
            mode="lines+markers",
            line={"color": colour, "width": 3.5 if name == OURS else 1.5},
        )
        for (name, points), colour in zip(curves.items(), SERIES, strict=False)
    ]
    x = {"title_text": "labels used", "zeroline": False}
    y = {"title_text": "held-out accuracy", "tickformat": ".0%"}
    return figure(traces, height=360, x=x, y=y, showlegend=True)


def evaluation(results: Sequence[Result]) -> go.Figure:
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for result in results:
        curves[result.method][result.labels] = result.accuracy.value
    return learning_curve(curves)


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
        error_x=whiskers([*map(astuple, estimates)]),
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
        title = f"Predicting choices from {counted(most, 'label')}"
        charts[title] = intervals(at_most, "held-out accuracy")
    if results.sweep:
        curves: dict[str, dict[int, float]] = defaultdict(dict)
        for row in results.sweep:
            curves[METHODS[row.method]][row.labels] = row.accuracy.value
        charts["Accuracy by number of labels"] = learning_curve(curves)
    if results.generations:
        charts |= _generating(results.generations)
    return charts
