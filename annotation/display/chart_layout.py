"""What all charts share: colours, the frame, and axes that show people's words safely."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

# These read on light and dark pages alike, and apart for the colour-blind. CSS colours the text.
MORE = "#3b82f6"
LESS = "#ea7a1a"
QUIET = "#8b95a5"
GRID = "rgba(139,149,165,0.25)"
SERIES = (MORE, LESS, "#10a37f", "#b265d6", QUIET, "#d4a60f")
DIVERGING = ((0, LESS), (0.5, "rgba(139,149,165,0.12)"), (1, MORE))

WANTS = {"title_text": "← wants less · more →"}
WHISKERS = {"color": QUIET, "width": 3, "thickness": 1.3}
AXIS = {
    "automargin": True,
    "gridcolor": GRID,
    "zerolinecolor": QUIET,
    "fixedrange": True,
    "ticklabelstandoff": 4,
    "title_font_size": 13,
    "title_standoff": 10,
}
FRAME = {
    "template": "none",
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": QUIET},
    "margin": {"l": 8, "r": 18, "t": 12, "b": 40},
    "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
    "showlegend": False,
    "dragmode": False,
}


def label(words: str, width: int = 26) -> str:
    """Shorten and escape people's words, as Plotly reads tags in labels."""
    if len(words) > width:
        words = words[: width - 1] + "…"
    return escape(words, quote=False)


def wrapped(words: str) -> str:
    return "<br>".join(escape(line, quote=False) for line in textwrap.wrap(words, 40))


def figure(
    traces: Sequence[Any], *, height: int, x: Mapping, y: Mapping, **layout: Any
) -> go.Figure:
    axes = {"xaxis": AXIS | dict(x), "yaxis": AXIS | dict(y)}
    return go.Figure(traces, FRAME | {"height": height} | axes | layout)


def in_full(names: Sequence[str]) -> list[str]:
    """An axis's names for a chart's download to read. They are never drawn."""
    return [escape(name, quote=False) for name in names]


def named_axis(names: Sequence[str], **more: Any) -> dict:
    """An axis of positions with names, so that two equal or numeric names stay two categories."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [label(name) for name in names],
        "categoryarray": in_full(names),
        "showgrid": False,
        "zeroline": False,
        "ticklabelstandoff": 6,
        **more,
    }


def named_rows(names: Sequence[str]) -> dict:
    """A named axis that reads from the top down."""
    return named_axis(names, range=[len(names) - 0.4, -0.6])


def whiskers(estimates: Sequence[tuple[float, float | None, float | None]]) -> dict:
    """Error bars from each value and the two ends of its interval, if it has one."""
    return WHISKERS | {
        "arrayminus": [0 if low is None else value - low for value, low, _ in estimates],
        "array": [0 if high is None else high - value for value, _, high in estimates],
    }
