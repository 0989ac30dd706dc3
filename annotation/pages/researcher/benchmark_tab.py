"""The latest benchmark's charts and tables."""

import gradio as gr

from annotation.benchmark.results import FINGERPRINT, latest
from annotation.benchmark.tables import tables as as_tables
from annotation.pages.charts.benchmark import MOST_FIGURES, figures
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, on, panel, plot


def build(site: Site, tab: gr.Tab) -> None:
    facts = panel()
    slots = [(panel(visible=False), plot(f"benchmark-{number}")) for number in range(MOST_FIGURES)]
    tables = panel(elem_id="benchmark-tables")

    @site.handler("researcher")
    def show_benchmark() -> dict:
        results = latest(site.study)
        fingerprint = results.facts.get(FINGERPRINT) if results else None
        changes = site.space.caches.what_changed(fingerprint)
        warning = html("parts.out_of_date", changes, "Run the benchmark again to catch up.")
        updates = {
            facts: warning + html("benchmark.about", results),
            tables: html("benchmark.tables", as_tables(results) if results else []),
        }
        charts = iter(figures(results).items() if results else ())
        for title_slot, chart_slot in slots:
            title, chart = next(charts, ("", None))
            updates[title_slot] = gr.HTML(html("parts.heading", title, ""), visible=bool(title))
            updates[chart_slot] = drawn(chart, fingerprint)
        return updates

    outputs = [facts, tables, *(component for slot in slots for component in slot)]
    on([tab.select], show_benchmark, outputs=outputs)
