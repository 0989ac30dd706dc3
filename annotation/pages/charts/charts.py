"""What all charts share, and those of a person, a feature or an evaluation: pure functions from data to figures."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from annotation.learning.profiles import Weight
from fast_core.evaluation.accuracy import OURS, Result
from fast_core.tuning.presets import Round

# These read on light and dark pages alike, and apart for the colour-blind. The page's CSS colours the text.
MORE, LESS, QUIET, GRID = "#3b82f6", "#ea7a1a", "#8b95a5", "rgba(139,149,165,0.25)"
SERIES = (MORE, LESS, "#10a37f", "#b265d6", QUIET, "#d4a60f")
SLIGHT_WEIGHT = 0.2
DIVERGING = ((0, LESS), (0.5, "rgba(139,149,165,0.12)"), (1, MORE))


def text(label: str, width: int = 26) -> str:
    """Plotly reads tags in labels, so people's words are escaped."""
    return escape(label if len(label) <= width else label[: width - 1] + "…", quote=False)


def wrapped(label: str) -> str:
    return "<br>".join(escape(line, quote=False) for line in textwrap.wrap(label, 40))


def figure(traces: Sequence[Any], height: int, x: Mapping = {}, y: Mapping = {}, **layout: Any) -> go.Figure:
    axis = {"automargin": True, "gridcolor": GRID, "zerolinecolor": QUIET, "fixedrange": True, "ticklabelstandoff": 4}
    axis |= {"title_font_size": 13, "title_standoff": 10}
    shared = {
        "template": "none",
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": QUIET},
        "margin": {"l": 8, "r": 12, "t": 12, "b": 40},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
        "showlegend": False,
        "dragmode": False,
    }
    return go.Figure(traces, shared | {"height": height, "xaxis": axis | dict(x), "yaxis": axis | dict(y)} | layout)


def named(labels: Sequence[str], **more: Any) -> dict:
    """An axis of positions with names, so that two equal or numeric names stay two categories."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [text(label) for label in labels]}
    return ticks | {"showgrid": False, "zeroline": False, "ticklabelstandoff": 6} | more


def rows(labels: Sequence[str]) -> dict:
    return named(labels, range=[len(labels) - 0.4, -0.6])


def weights(shown: Sequence[Weight]) -> go.Figure:
    """Bars whose interval includes zero are faint."""
    bars = go.Bar(
        x=[w.weight for w in shown],
        y=list(range(len(shown))),
        orientation="h",
        marker={
            "color": [MORE if w.weight > 0 else LESS for w in shown],
            "opacity": [1 if w.sure or w.high is None else 0.45 for w in shown],
        },
        error_x={
            "array": [w.high - w.weight if w.high else 0 for w in shown],
            "color": QUIET,
            "width": 3,
            "thickness": 1.3,
        },
        hovertext=[
            f"<b>{text(w.feature, 60)} {w.weight:+.2f}</b><br>{wrapped('Leans to: ' + w.prefers)}" for w in shown
        ],
        hoverinfo="text",
    )
    x = {"title_text": "← wants less · wants more →"}
    return figure([bars], 70 + 27 * len(shown), x, rows([w.feature for w in shown]))


def differences(by_feature: Mapping[str, tuple[float, float]], count: int = 8) -> go.Figure:
    """The features on which two answers differ most, coloured by whether the person wants that."""
    shown = sorted(by_feature.items(), key=lambda item: -abs(item[1][0]) * (abs(item[1][1]) + 0.05))[:count]
    leanings = [0 if abs(weight) < SLIGHT_WEIGHT else np.sign(gap * weight) for _, (gap, weight) in shown]
    traces = [
        go.Bar(
            x=[gap for (_, (gap, _)), leaning in zip(shown, leanings, strict=True) if leaning == kind],
            y=[row for row, leaning in enumerate(leanings) if leaning == kind],
            orientation="h",
            width=0.75,
            name=name,
            marker_color=colour,
            hovertemplate="%{x:+.1f} standard deviations<extra></extra>",
        )
        for kind, name, colour in ((1, "to your taste", MORE), (-1, "against it", LESS), (0, "you barely mind", QUIET))
    ]
    x = {"title_text": "← yours has less · more →"}
    return figure(
        traces, 100 + 27 * len(shown), x, rows([name for name, _ in shown]), showlegend=True, barmode="overlay"
    )


def waterfall(shares: Mapping[str, float], count: int = 10) -> go.Figure:
    ranked = sorted(shares.items(), key=lambda item: -abs(item[1]))
    steps = ranked[:count] + [("All the others", sum(value for _, value in ranked[count:]))] * (len(ranked) > count)
    trace = go.Waterfall(
        orientation="h",
        x=[value for _, value in steps] + [0],
        y=list(range(len(steps) + 1)),
        measure=["relative"] * len(steps) + ["total"],
        increasing_marker_color=MORE,
        decreasing_marker_color=LESS,
        totals_marker_color=QUIET,
        connector_line={"color": QUIET, "width": 1},
        hovertext=[f"{value:+.2f}" for _, value in steps] + [f"{sum(shares.values()):+.2f}"],
        hoverinfo="text",
    )
    return figure(
        [trace],
        100 + 27 * len(steps),
        {"title_text": "← favours B · favours A →"},
        rows([n for n, _ in steps] + ["Total"]),
    )


def learning_curve(curves: Mapping[str, Mapping[int, float]]) -> go.Figure:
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
    y = {"title_text": "held-out accuracy", "tickformat": ".0%"}
    return figure(traces, 360, {"title_text": "labels used", "zeroline": False}, y, showlegend=True)


def evaluation(results: Sequence[Result]) -> go.Figure:
    methods = dict.fromkeys(result.method for result in results)
    return learning_curve({m: {r.labels: r.accuracy.value for r in results if r.method == m} for m in methods})


def reward_curve(rounds: Sequence[Round]) -> go.Figure:
    lines = (
        ("the model's own answers", [r.reward for r in rounds], {"color": MORE, "width": 3}),
        ("the winners it trains on", [r.winners_reward for r in rounds], {"color": LESS, "dash": "dot"}),
    )
    numbers = [r.number for r in rounds]
    traces = [
        go.Scatter(x=numbers, y=y, name=name, line=line, mode="lines+markers", marker_size=9) for name, y, line in lines
    ]
    x = {
        "title_text": "rounds of training",
        "dtick": 1,
        "range": [-0.2, max(len(rounds) - 1, 2) + 0.2],
        "zeroline": False,
    }
    return figure(traces, 320, x, {"title_text": "mean reward"}, showlegend=True)


def distribution(scores: np.ndarray) -> go.Figure:
    counts, edges = np.histogram(scores.astype(float), bins=30)
    bars = go.Bar(x=((edges[1:] + edges[:-1]) / 2).tolist(), y=counts.tolist(), marker_color=MORE)
    return figure([bars], 240, {"title_text": "score", "zeroline": False}, {"title_text": "responses"}, bargap=0.05)


def correlations(names: Sequence[str], matrix: np.ndarray) -> go.Figure:
    cells = go.Heatmap(
        z=matrix.round(2).tolist(), zmin=-1, zmax=1, colorscale=DIVERGING, colorbar_thickness=10, xgap=1, ygap=1,
        hovertemplate="%{y} and %{x}: %{z}<extra></extra>",
    )  # fmt: skip
    return figure([cells], 190 + 18 * len(names), named(names, tickangle=-60), rows(names), font_size=11)
