"""Charts of many people at once."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from itertools import chain
from unicodedata import east_asian_width

import numpy as np
import plotly.graph_objects as go

from annotation.display.chart_layout import (
    DIVERGING,
    GRID,
    LESS,
    MORE,
    QUIET,
    WANTS,
    figure,
    in_full,
    label,
    named_axis,
    named_rows,
    whiskers,
)
from annotation.learning.profiles import Weight
from fast_core.evaluation.groups import Tastes
from fast_core.evaluation.population import SharedWeight

LEAST_FULL_COLOUR = 0.3  # Or a study of random clickers would look vivid.
MOST_NAMED = 40  # More names than this cannot be read, so they move to the tooltip.
# Where a name can stand: its middle, as a step from its marker.
SIDES = {
    "top center": (0, 1),
    "bottom center": (0, -1),
    "middle right": (1, 0),
    "middle left": (-1, 0),
    "top right": (1, 1),
    "top left": (-1, 1),
    "bottom right": (1, -1),
    "bottom left": (-1, -1),
}
NAME_LENGTH = 16
LETTER_WIDTH = 0.68  # In font sizes, and on the wide side.
LINE_HEIGHT = 1.4
MAP_MARGINS = 100  # Pixels of the map's height that are not its plot.


def heat_map(tastes: Tastes) -> go.Figure:
    """People by features. Similar people are neighbours, and what matters most comes first."""
    people = tastes.people_in_order()
    features = tastes.features_by_size()
    names = [tastes.names[i] for i in people]
    full_colour = round(max(tastes.typical_top_weight, LEAST_FULL_COLOUR), 2)
    cells = go.Heatmap(
        z=tastes.weights[np.ix_(people, features)].round(2).tolist(),
        zmin=-full_colour,
        zmax=full_colour,
        colorscale=DIVERGING,
        colorbar_thickness=10,
        hovertemplate="%{y}<br>%{x}: %{z}<extra></extra>",
    )
    y = named_rows(names)
    if len(names) > MOST_NAMED:
        y = {
            "labelalias": {str(row): label(name) for row, name in enumerate(names)},
            "categoryarray": in_full(names),
            "tickformat": "d",
            "showticklabels": False,
            "showgrid": False,
            "zeroline": False,
            "title_text": f"{len(names):,} people",
        }
    x = named_axis([tastes.features[i] for i in features], tickangle=-60)
    return figure([cells], height=190 + 20 * min(len(names), MOST_NAMED), x=x, y=y, font_size=11)


def _axis_title(tastes: Tastes, axis: int) -> str:
    words = []
    for feature in tastes.leading_features(axis):
        direction = "more" if tastes.axes[axis, feature] > 0 else "less"
        words.append(f"{direction} {label(tastes.features[feature].lower())}")
    return ", ".join(words) + " →"


def _name_sides(
    pixels: np.ndarray, names: list[str], order: list[int], font_size: int, edge: float
) -> dict[int, str]:
    """Place names in this order, each on a free side of its marker. One with none is left out."""
    boxes = np.empty((0, 4))  # Of the names so far: the middle, then half the width and height.
    sides = {}
    for row in order[: 3 * MOST_NAMED]:
        letters = sum(2 if east_asian_width(letter) == "W" else 1 for letter in names[row])
        half = np.array([LETTER_WIDTH * letters, LINE_HEIGHT]) * font_size / 2
        for side, step in SIDES.items():
            middle = pixels[row] + np.array(step) * (half + font_size / 2)
            on_a_name = (np.abs(boxes[:, :2] - middle) < boxes[:, 2:] + half).all(axis=1).any()
            on_a_marker = (np.abs(pixels - middle) < half + font_size / 4).all(axis=1).any()
            if not (on_a_name or on_a_marker) and abs(middle[0]) + half[0] < edge:
                boxes = np.vstack([boxes, [*middle, *half]])
                sides[row] = side
                break
    return sides


def taste_map(
    tastes: Tastes, height: int = 480, least_width: int = 480, font_size: int = 13
) -> go.Figure:
    """Everybody as a dot. Names never overprint while the plot has `least_width` pixels."""
    reach = np.maximum(np.abs(tastes.points).max(axis=0) * [1.3, 1.2], 0.3).tolist()
    pixels = tastes.points / reach * [least_width / 2, (height - MAP_MARGINS) / 2]
    names = [name[:NAME_LENGTH] for name in tastes.names]
    newest_first = sorted(range(len(names)), key=lambda row: (tastes.simulated[row], -row))
    sides = _name_sides(pixels, names, newest_first, font_size, edge=0.42 * least_width)

    def markers(members: np.ndarray, name: str, style: dict, text_size: int) -> go.Scatter:
        size = 0.8 * font_size if len(members) <= 2 * MOST_NAMED else 7
        return go.Scatter(
            x=tastes.points[members, 0].tolist(),
            y=tastes.points[members, 1].tolist(),
            text=[label(tastes.names[i], 60) for i in members],
            customdata=[label(tastes.names[i], NAME_LENGTH) for i in members],
            texttemplate=["%{customdata}" if i in sides else " " for i in members],
            name=name,
            mode="markers+text",
            textposition=[sides.get(i, "top center") for i in members],
            textfont_size=text_size,
            marker={**style, "size": size, "opacity": 0.9},
            hoverinfo="text",
            cliponaxis=False,
        )

    def axis(number: int) -> dict:
        return {
            "title_text": _axis_title(tastes, number),
            "showticklabels": False,
            "title_font_size": font_size,
            "zerolinecolor": GRID,
            "showgrid": False,
            "range": [-reach[number], reach[number]],
        }

    hollow = {"color": QUIET, "symbol": "diamond-open"}
    solid = {"color": MORE, "symbol": "circle"}
    traces = [
        markers(np.flatnonzero(tastes.simulated), "simulated", hollow, font_size - 3),
        markers(np.flatnonzero(~tastes.simulated), "people", solid, font_size),
    ]
    return figure(
        traces,
        height=height,
        x=axis(0),
        y=axis(1),
        showlegend=bool(tastes.simulated.any()),
        font_size=font_size,
    )


def disagreement(shared: Sequence[SharedWeight], count: int = 10) -> go.Figure | None:
    """The largest spreads between people, with their intervals. None if no feature has one."""
    spreads = {one.feature: one.spread for one in shared if one.spread and one.spread.value}
    names = sorted(spreads, key=lambda name: -spreads[name].value)[:count]
    if not names:
        return None
    shown = [spreads[name] for name in names]
    bars = go.Bar(
        x=[spread.value for spread in shown],
        y=list(range(len(shown))),
        orientation="h",
        marker_color=MORE,
        marker_opacity=[1 if spread.low else 0.45 for spread in shown],
        error_x=whiskers([astuple(spread) for spread in shown]),
        hoverinfo="x",
    )
    return figure(
        [bars], height=70 + 34 * len(shown), x={"title_text": "spread"}, y=named_rows(names)
    )


def side_by_side(people: Mapping[str, Sequence[Weight]], count: int = 12) -> go.Figure:
    """One or two people's weights, on the features that matter most to either."""
    by_size = sorted(chain(*people.values()), key=lambda one: (not one.named, -abs(one.weight)))
    names = list(dict.fromkeys(weight.feature for weight in by_size))[:count]

    def bars(person: str, colour: str) -> go.Bar:
        by_name = {weight.feature: weight for weight in people[person]}
        shown = [by_name[name] for name in names]
        return go.Bar(
            x=[round(one.weight, 2) for one in shown],
            y=list(range(len(shown))),
            orientation="h",
            name=label(person, 32),
            marker_color=colour,
            error_x=whiskers([(one.weight, one.low, one.high) for one in shown]),
        )

    return figure(
        list(map(bars, people, (MORE, LESS))),
        height=100 + 36 * len(names),
        x=WANTS,
        y=named_rows(names),
        showlegend=True,
    )
