"""Charts of held-out accuracy against the number of labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from annotation.pages.charts.layout import SERIES, figure
from fast_core.evaluation.accuracy import OURS, Result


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
