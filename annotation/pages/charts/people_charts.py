"""Charts of many people at once. Each is a pure function from their tastes to a Plotly figure."""

import numpy as np
import plotly.graph_objects as go

from annotation.learning.tastes import Tastes
from annotation.pages.charts.charts import DIVERGING, GRID, LESS, MORE, QUIET, figure, named, rows, text
from fast_core.reward.farm import Z_90

FULL_COLOUR = 1.5  # Or one huge weight would wash out all the others.
MOST_NAMED = 40  # More names than this cannot be read, so they move to the tooltip.


def heat_map(tastes: Tastes) -> go.Figure:
    """Similar people are neighbours, and the features that matter most come first."""
    people, features = np.argsort(tastes.points[:, 0]), np.argsort(-np.abs(tastes.weights).mean(axis=0))
    names = [tastes.names[i] for i in people]
    cells = go.Heatmap(
        z=tastes.weights[np.ix_(people, features)].round(2).tolist(),
        zmin=-FULL_COLOUR,
        zmax=FULL_COLOUR,
        colorscale=DIVERGING,
        colorbar_thickness=10,
        hovertemplate="%{y}<br>%{x}: %{z}<extra></extra>",
    )
    y = rows(names)
    if len(names) > MOST_NAMED:
        y = {"labelalias": {str(row): text(name) for row, name in enumerate(names)}, "tickformat": "d"}
        y |= {"showticklabels": False, "showgrid": False, "zeroline": False, "title_text": f"{len(names):,} people"}
    x = named([tastes.features[i] for i in features], tickangle=-60)
    return figure([cells], 190 + 20 * min(len(names), MOST_NAMED), x, y, font_size=11)


def _axis_title(tastes: Tastes, axis: int) -> str:
    mix = tastes.axes[axis]
    leading = [i for i in np.argsort(-np.abs(mix))[:2] if abs(mix[i]) > 0.5 * np.abs(mix).max()]
    return ", ".join(f"{'more' if mix[i] > 0 else 'less'} {text(tastes.features[i].lower())}" for i in leading) + " →"


def _name_places(points: np.ndarray) -> list[str]:
    """For each point in the unit square, the side of its marker with most room for a name."""
    sides = {"top center": (0, 1), "bottom center": (0, -1), "middle right": (0.7, 0), "middle left": (-0.7, 0)}
    if len(points) > 2 * MOST_NAMED:
        return ["top center"] * len(points)
    points = points / [0.16, 0.08]  # In units of a name's width and height.
    taken, places = points, []
    for point in points:
        room = {side: min(np.abs(taken - point - step).max(axis=1).min(), 1) for side, step in sides.items()}
        places.append(max(room, key=lambda side: round(room[side], 3)))
        taken = np.vstack([taken, point + sides[places[-1]]])
    return places


def taste_map(tastes: Tastes, height: int = 480, font_size: int = 13) -> go.Figure:
    reach = np.maximum(np.abs(tastes.points).max(axis=0) * [1.45, 1.2], 0.3).tolist()
    traces, places = [], _name_places(tastes.points / reach)
    for simulated, name, colour, symbol in (
        (True, "simulated", QUIET, "diamond-open"),
        (False, "people", MORE, "circle"),
    ):
        members = np.flatnonzero(tastes.simulated == simulated)
        few = len(members) <= MOST_NAMED
        traces.append(
            go.Scatter(
                x=tastes.points[members, 0].tolist(),
                y=tastes.points[members, 1].tolist(),
                text=[text(tastes.names[i], 32) for i in members],
                name=name,
                mode="markers+text" if few else "markers",
                textposition=[places[i] for i in members] if few else None,
                textfont_size=font_size - 3 * simulated,
                marker={"color": colour, "symbol": symbol, "size": font_size if few else 7, "opacity": 0.9},
                hoverinfo="text",
                cliponaxis=False,
            )
        )
    x, y = (
        {
            "title_text": _axis_title(tastes, axis),
            "showticklabels": False,
            "title_font_size": font_size,
            "zerolinecolor": GRID,
            "showgrid": False,
            "range": [-span, span],
        }
        for axis, span in enumerate(reach)
    )
    return figure(traces, height, x, y, showlegend=bool(tastes.simulated.any()), font_size=font_size)


def disagreement(tastes: Tastes, count: int = 10) -> go.Figure:
    """The middle half and the middle 90% of people's weights, for the features where they lie furthest apart."""
    shown = np.argsort(-tastes.weights.std(axis=0))[:count]
    low, q1, median, q3, high = np.percentile(tastes.weights[:, shown], [5, 25, 50, 75, 95], axis=0).round(3).tolist()
    boxes = go.Box(
        y=list(range(len(shown))), lowerfence=low, q1=q1, median=median, q3=q3, upperfence=high,
        orientation="h", marker_color=MORE, hoverinfo="x",
    )  # fmt: skip
    return figure(
        [boxes], 70 + 34 * len(shown), {"title_text": "people's weights"}, rows([tastes.features[i] for i in shown])
    )


def side_by_side(tastes: Tastes, first: int, second: int, count: int = 12) -> go.Figure:
    shown = np.argsort(-np.abs(tastes.weights[[first, second]]).max(axis=0))[:count]
    traces = [
        go.Bar(
            x=tastes.weights[person, shown].round(2).tolist(),
            y=list(range(len(shown))),
            orientation="h",
            name=text(tastes.names[person], 32),
            marker_color=colour,
            error_x={
                "array": (Z_90 * tastes.errors[person, shown]).round(2).tolist(),
                "color": QUIET,
                "width": 2,
                "thickness": 1,
            },
        )
        for person, colour in ((first, MORE), (second, LESS))
    ]
    x = {"title_text": "← wants less · wants more →"}
    return figure(traces, 100 + 36 * len(shown), x, rows([tastes.features[i] for i in shown]), showlegend=True)
