"""A kit's figures. Each fits one column of a paper, and needs no colour."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from annotation.kit.results import Results
from annotation.kit.tables import METHODS, NO_CURVE, NO_GROUPS, NO_MAP, NO_WEIGHTS
from fast_core.evaluation.accuracy import EVERYBODY, LONGER, OURS, PAPER, Estimate
from fast_core.evaluation.population import SIGNIFICANT

WIDTH = 3.3  # Inches.
MOST_WEIGHTS = 24
NAME_LENGTH = 26
GREY = "0.45"
STYLE: dict[Any, object] = {
    "font.size": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "lines.linewidth": 0.9,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # A dollar in a feature's name is a dollar.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "kit",  # With no date either, the same data give the same bytes.
}
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
CURVES = {OURS: "o-", EVERYBODY: "s--", PAPER: "^-.", LONGER: "x:"}
GROUP_MARKERS = "o^sDvP*X"


@dataclass(frozen=True)
class Drawn:
    name: str
    caption: str  # Or why there is no figure.
    figure: Figure | None = None


def _dots(
    axes: Axes, estimates: Sequence[Estimate | None], p_values: Sequence[float | None]
) -> None:
    for row, (estimate, p_value) in enumerate(zip(estimates, p_values, strict=True)):
        assert estimate and p_value is not None
        axes.plot([estimate.low, estimate.high], [row, row], color="black")
        face = "black" if p_value < SIGNIFICANT else "white"
        axes.plot(estimate.value, row, "o", color="black", markerfacecolor=face, clip_on=False)
    axes.axvline(0, color=GREY, linewidth=0.5, zorder=0)
    axes.grid(axis="y", color="0.9", linewidth=0.4)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _weights(results: Results) -> Drawn:
    if not results.weights:
        return Drawn("weights", NO_WEIGHTS)
    rows = sorted(results.weights[:MOST_WEIGHTS], key=lambda row: row.mean.value)
    figure = Figure(figsize=(WIDTH, 0.55 + 0.15 * len(rows)))
    means, spreads = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    _dots(means, [row.mean for row in rows], [row.mean_p for row in rows])
    _dots(spreads, [row.spread for row in rows], [row.spread_p for row in rows])
    means.set_yticks(range(len(rows)), [_short(row.feature) for row in rows])
    means.set_ylim(-0.7, len(rows) - 0.3)
    means.set_xlabel("Mean weight")
    spreads.set_xlabel("SD")
    caption = (
        "Mean weights and their standard deviation (SD) between participants, with 95% intervals. "
        f"A dot is filled where Holm's adjusted p-value is below {SIGNIFICANT}."
    )
    if len(rows) < len(results.weights):
        caption += f" These are the {len(rows)} clearest of {len(results.weights)} named features."
    return Drawn("weights", caption, figure)


def _short(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= NAME_LENGTH else printable[: NAME_LENGTH - 1] + "…"


def _learning_curve(results: Results) -> Drawn:
    if not results.curve:
        return Drawn("learning-curve", NO_CURVE)
    figure = Figure(figsize=(WIDTH, 2.6))
    axes = figure.subplots()
    for place, (method, style) in enumerate(CURVES.items()):
        rows = [row for row in results.curve if row.method == method]
        sizes = [row.labels for row in rows]
        # A little apart, or the intervals would hide each other.
        beside = [size * (sizes[-1] / sizes[0] * 1.2) ** (0.015 * (place - 1.5)) for size in sizes]
        colour = "black" if method == OURS else GREY
        values = [row.accuracy.value for row in rows]
        axes.plot(beside, values, style, color=colour, label=METHODS.get(method, method))
        ends = [row.accuracy.low for row in rows], [row.accuracy.high for row in rows]
        axes.vlines(beside, *ends, color=colour, linewidth=0.5)
    axes.set_xscale("log")
    # The last size may lie too near the one before it for both to be named.
    ticks = [size for size in sizes if size == sizes[-1] or size < sizes[-1] ** 0.93]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.locator_params("y", steps=[1, 2, 5, 10])
    axes.set_xlabel("Training labels for each participant, at most")
    axes.set_ylabel("Held-out accuracy")
    figure.legend(loc="outside upper center", ncols=2, handlelength=2.8, columnspacing=1)
    caption = "Held-out accuracy by the number of training labels, with 95% intervals."
    return Drawn("learning-curve", caption, figure)


def _groups(results: Results) -> Drawn:
    if not len(results.places):
        return Drawn("groups", NO_MAP)
    figure = Figure(figsize=(WIDTH, 2.6))
    axes = figure.subplots()
    axes.set_prop_cycle(color=["black"], markeredgewidth=[0.4])
    caption = "Participants on the first two principal components of their weights."
    styles = zip(cycle(GROUP_MARKERS), cycle(("black", "white", "0.65")))
    for number, group in enumerate(results.groups, 1):
        marker, face = next(styles)
        name = f"Group {number} (n = {len(group.rows):,})"
        x, y = results.places[group.rows].T
        axes.plot(x, y, marker, markerfacecolor=face, label=name)
    if results.groups:
        figure.legend(loc="outside upper center", ncols=2)
    else:
        axes.plot(*results.places.T, "o", markerfacecolor=GREY)
        caption += f" {NO_GROUPS}"
    axes.set_xlabel("First component")
    axes.set_ylabel("Second component")
    return Drawn("groups", caption, figure)


def write(results: Results, folder: Path) -> list[Drawn]:
    """Save each figure that the study is large enough for, as PDF and as SVG."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The kit's README tells of these.
        drawings = [draw(results) for draw in (_weights, _learning_curve, _groups)]
        for drawn, (extension, metadata) in product(drawings, UNDATED.items()):
            if drawn.figure:
                drawn.figure.savefig(folder / f"{drawn.name}.{extension}", metadata=metadata)
    return drawings
