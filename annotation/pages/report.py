"""A study or a benchmark as files to pass on. An HTML file has its styles and Plotly inside it."""

from pathlib import Path

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from annotation.benchmark import tables as benchmark_tables
from annotation.benchmark.results import FINGERPRINT, Results
from annotation.operations.report import StudyReport
from annotation.pages.charts import accuracy, benchmark, people
from annotation.pages.templates import asset, html
from fast_core.text import words

BENCHMARK_FILES = ("results.json", "results.md", "results.html")


def write_report(report: StudyReport, path: Path) -> None:
    figures = {}
    if not isinstance(report.evaluation, str):
        figures["Held-out accuracy"] = accuracy.evaluation(report.evaluation.results)
    if report.tastes and len(report.tastes.names) > 1:
        figures["People by features"] = people.heat_map(report.tastes)
        figures["Taste map"] = people.taste_map(report.tastes)
        figures["Where people differ most"] = people.disagreement(report.tastes)
    path.write_text(_page("report.page", figures, report.facts, report), "utf-8")


def benchmark_files(results: Results) -> dict[str, str]:
    """The text of each of `BENCHMARK_FILES`."""
    tables = benchmark_tables.tables(results)
    page = _page("benchmark.page", benchmark.figures(results), results.facts, results, tables)
    texts = (results.as_json(indent=2), benchmark_tables.markdown(results), page)
    return dict(zip(BENCHMARK_FILES, texts, strict=True))


def _drawn(title: str, figure: go.Figure, fingerprint: str | None) -> Markup:
    figure.layout.meta = fingerprint
    chart = figure.to_html(
        config={"displayModeBar": False, "responsive": True},
        include_plotlyjs=False,
        full_html=False,
        default_height=figure.layout.height,
    )
    name = "-".join(words(title))  # Of the files that it downloads as.
    return Markup('<figure id="{}">{}</figure>').format(name, Markup(chart))


def _page(
    macro: str, figures: dict[str, go.Figure], facts: dict[str, str], *content: object
) -> str:
    drawn = {
        title: _drawn(title, figure, facts.get(FINGERPRINT)) for title, figure in figures.items()
    }
    styles = Markup(asset("report.css") + asset("style.css"))
    downloads = f'addEventListener("load", () => {{{asset("figures.js")}}});'
    return html(macro, *content, drawn, styles, Markup(f"{get_plotlyjs()}\n{downloads}"))
