"""A study or a benchmark as files to pass on. An HTML file has its styles and Plotly inside it."""

from pathlib import Path

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from annotation.benchmark import results, tables
from annotation.benchmark.results import Results
from annotation.operations.report import StudyReport
from annotation.pages.charts import benchmark_charts, charts, people_charts
from annotation.pages.templates import asset, html
from fast_core.errors import StudioError


def _drawn(figure: go.Figure) -> Markup:
    config = {"displayModeBar": False, "responsive": True}
    return Markup(figure.to_html(config, include_plotlyjs=False, full_html=False, default_height=figure.layout.height))


def write_report(report: StudyReport, path: Path) -> None:
    figures = {}
    if not isinstance(report.evaluation, str):
        figures["Held-out accuracy"] = charts.evaluation(report.evaluation.results)
    if report.tastes and len(report.tastes.names) > 1:
        figures["People by features"] = people_charts.heat_map(report.tastes)
        figures["Taste map"] = people_charts.taste_map(report.tastes)
        figures["Where people differ most"] = people_charts.disagreement(report.tastes)
    _write(path, _page("report.page", figures, report))


def write_benchmark(found: Results, folder: Path) -> None:
    _write(folder / "results.json", results.JSON.dump_json(found, indent=2).decode())
    _write(folder / "results.md", tables.markdown(found))
    _write(
        folder / "results.html", _page("benchmark.page", benchmark_charts.figures(found), found, tables.tables(found))
    )


def _page(macro: str, figures: dict[str, go.Figure], *content: object) -> str:
    drawn = {title: _drawn(figure) for title, figure in figures.items()}
    return html(macro, *content, drawn, Markup(asset("report.css") + asset("style.css")), Markup(get_plotlyjs()))


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise StudioError(f"Could not write {path}: {error.strerror}. Choose another place.") from error
