"""The latest benchmark's charts and tables."""

from itertools import zip_longest

import gradio as gr

from annotation.benchmark import results, tables
from annotation.pages.charts.benchmark_charts import MOST_FIGURES, figures
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, on, panel, plot


def build(site: Site, tab: gr.Tab) -> None:
    facts = panel()
    slots = [part for number in range(MOST_FIGURES) for part in (panel(visible=False), plot(f"benchmark-{number}"))]
    shown = panel(elem_id="benchmark-tables")

    @site.handler("researcher")
    def show_benchmark() -> list:
        found = results.latest(site.space)
        charts = [
            part
            for _, (title, chart) in zip_longest(
                range(MOST_FIGURES), figures(found).items() if found else (), fillvalue=("", None)
            )
            for part in (gr.HTML(html("parts.heading", title, ""), visible=bool(title)), drawn(chart))
        ]
        return [
            html("benchmark.about", found),
            *charts,
            html("benchmark.tables", tables.tables(found) if found else []),
        ]

    on([tab.select], show_benchmark, outputs=[facts, *slots, shown])
