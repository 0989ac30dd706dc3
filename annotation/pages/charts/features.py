"""Charts of the features' scores."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from annotation.pages.charts.layout import DIVERGING, MORE, figure, named_axis, named_rows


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
