"""Charts of one person: their weights, why a text wins for them, and how their tuning went."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from annotation.display.chart_layout import (
    LESS,
    MORE,
    QUIET,
    WANTS,
    figure,
    label,
    named_rows,
    whiskers,
    wrapped,
)
from annotation.learning.profiles import Weight
from fast_core.reward.effects import Difference
from fast_core.tuning.presets import Round


def weights(shown: Sequence[Weight]) -> go.Figure:
    """A bar for each weight, faint where its interval includes zero."""

    def tooltip(weight: Weight) -> str:
        effect = wrapped(f"Prefers: {weight.prefers}")
        return f"<b>{label(weight.feature, 60)} {weight.weight:+.2f}</b><br>{effect}"

    bars = go.Bar(
        x=[weight.weight for weight in shown],
        y=list(range(len(shown))),
        orientation="h",
        marker_color=[MORE if weight.weight > 0 else LESS for weight in shown],
        marker_opacity=[1 if weight.sure or weight.high is None else 0.45 for weight in shown],
        error_x=whiskers([(one.weight, one.low, one.high) for one in shown]),
        hovertext=[tooltip(weight) for weight in shown],
        hoverinfo="text",
    )
    names = [weight.feature for weight in shown]
    return figure([bars], height=70 + 27 * len(shown), x=WANTS, y=named_rows(names))


def differences(most_telling_first: Sequence[Difference], count: int = 8) -> go.Figure:
    """The features on which two answers differ, coloured by whether the person wants that."""
    shown = most_telling_first[:count]
    traces = []
    for liking, name, colour in (
        (1, "to your taste", MORE),
        (-1, "against it", LESS),
        (0, "you barely mind", QUIET),
    ):
        rows = [row for row, difference in enumerate(shown) if difference.liking == liking]
        traces.append(
            go.Bar(
                x=[shown[row].gap for row in rows],
                y=rows,
                orientation="h",
                width=0.75,
                name=name,
                marker_color=colour,
                hovertemplate="%{x:+.1f} standard deviations<extra></extra>",
            )
        )
    return figure(
        traces,
        height=100 + 27 * len(shown),
        x={"title_text": "← yours has less · more →"},
        y=named_rows([difference.feature for difference in shown]),
        showlegend=True,
        barmode="overlay",
    )


def waterfall(shares: Mapping[str, float], count: int = 10) -> go.Figure:
    """How each feature adds to one response's lead over another."""
    ranked = sorted(shares, key=lambda name: -abs(shares[name]))
    names = ranked[:count]
    values = [shares[name] for name in names]
    if rest := ranked[count:]:
        names.append("All the others")
        values.append(sum(shares[name] for name in rest))
    trace = go.Waterfall(
        orientation="h",
        x=[*values, 0],
        y=list(range(len(values) + 1)),
        measure=["relative"] * len(values) + ["total"],
        increasing_marker_color=MORE,
        decreasing_marker_color=LESS,
        totals_marker_color=QUIET,
        connector_line={"color": QUIET, "width": 1},
        hovertext=[f"{value:+.2f}" for value in [*values, sum(shares.values())]],
        hoverinfo="text",
    )
    return figure(
        [trace],
        height=100 + 27 * len(values),
        x={"title_text": "← favours B · A →"},
        y=named_rows([*names, "Total"]),
    )


def reward_curve(rounds: Sequence[Round]) -> go.Figure:
    def curve(name: str, rewards: list[float | None], line: dict) -> go.Scatter:
        numbers = [measured.number for measured in rounds]
        return go.Scatter(
            x=numbers, y=rewards, name=name, line=line, mode="lines+markers", marker_size=9
        )

    answers = curve(
        "the model's own answers",
        [measured.reward for measured in rounds],
        {"color": MORE, "width": 3},
    )
    winners = curve(
        "the winners it trains on",
        [measured.winners_reward for measured in rounds],
        {"color": LESS, "dash": "dot"},
    )
    x = {
        "title_text": "rounds of training",
        "dtick": 1,
        "range": [-0.2, max(len(rounds) - 1, 2) + 0.2],
        "zeroline": False,
    }
    y = {"title_text": "mean reward"}
    return figure([answers, winners], height=320, x=x, y=y, showlegend=True)
