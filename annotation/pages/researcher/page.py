"""The researcher's page, and its two smallest tabs: the settings and the latest benchmark."""

import json
from collections.abc import Container

import gradio as gr

from annotation.comparison.results import FINGERPRINT, as_tables, latest
from annotation.display.study_charts import MOST_FIGURES, figures
from annotation.display.templates import asset, html
from annotation.pages.access import Site
from annotation.pages.researcher import (
    data_tab,
    everyone_tab,
    features_tab,
    overview_tab,
    person_tab,
)
from annotation.pages.widgets import (
    drawn,
    heading,
    masthead,
    on,
    panel,
    plot,
    press,
    status_line,
    stream_warning,
    tell,
)
from fast_core.errors import BadField, StudioError


def _settings_tab(site: Site, tab: gr.Tab) -> None:
    heading("What annotators see")
    fields = {
        "title": gr.Textbox(label="Title"),
        "instructions": gr.Textbox(label="Instructions", info="Markdown", lines=3),
        "consent": gr.Textbox(
            label="Consent text",
            info="If there is any, people must agree to it before labelling.",
            lines=3,
        ),
    }
    heading("A crowd platform")
    with gr.Row():
        fields["completion_code"] = gr.Textbox(
            label="Completion code", info="Shown on the finished page. Once earned, it stays."
        )
        fields["completion_url"] = gr.Textbox(
            label="Completion address",
            info="The finished page links to it. {worker} in it becomes the worker id.",
        )
    with gr.Row():
        fields["code_percent"] = gr.Number(
            label="Answers needed for the code, in per cent",
            info="Of the quota. Somebody can run out of questions by skipping them.",
        )
        fields["resume_workers"] = gr.Checkbox(
            label="A worker id alone lets a worker go on labelling",
            info="It opens nothing else. Whoever knows an id can add labels under it.",
        )
    heading("The queue")
    with gr.Row():
        fields["open"] = gr.Checkbox(label="The study is open")
        fields["hide_profiles"] = gr.Checkbox(
            label="Hide profiles and tuning until a person finishes"
        )
    with gr.Row():
        fields["show"] = gr.Radio(
            [("Pairs", "pairs"), ("All of a question's responses", "all")], label="Show"
        )
        fields["order"] = gr.Radio(
            [("Chosen for each person", "adaptive"), ("Fixed questionnaire", "fixed")],
            label="Order",
        )
    with gr.Row():
        fields["quota"] = gr.Number(
            label="Labels per person", info="0 asks for everything. A quota hides profiles."
        )
        fields["repeat_every"] = gr.Number(label="Repeat a pair every", info="labels; 0 is never")
        fields["check_every"] = gr.Number(
            label="Attention check every", info="labels, and once at least in a quota; 0 is never"
        )
    heading("Analysis")
    with gr.Row():
        fields["fit"] = gr.Radio([("Bayesian", "bayesian"), ("The paper's", "paper")], label="Fit")
        fields["seed"] = gr.Number(label="Seed")
    save = gr.Button("Save settings", variant="primary")
    # The settings as this page last had them. A field that differs has been edited here. They are
    # kept in the page, as a `State` would not outlive a restart of the app.
    loaded = gr.Textbox("{}", visible=False)

    def edits(loaded_json: str, values: tuple) -> dict:
        before = json.loads(loaded_json)
        typed = dict(zip(fields, values, strict=True))
        return {name: typed[name] for name in before if typed[name] != before[name]}

    def refreshed(but: Container[str] = ()) -> dict:
        stored = {name: getattr(site.study.settings, name) for name in fields}
        updates = {fields[name]: stored[name] for name in fields if name not in but}
        return updates | {loaded: json.dumps(stored)}

    @site.handler("researcher")
    def show_settings(loaded_json: str, *values: object) -> dict:
        return refreshed(but=edits(loaded_json, values))

    @site.handler("researcher")
    def save_settings(loaded_json: str, *values: object) -> dict:
        """Store only what was edited, so that an older page undoes nobody's later change."""
        changes = edits(loaded_json, values)
        try:
            site.study.change_settings(**changes)
        except BadField as error:
            name, _, problem = str(error).partition(":")
            raise StudioError(f"Nothing was saved. “{fields[name].label}”:{problem}") from None
        tell("Settings saved." if changes else "Nothing was changed.")
        return refreshed()

    components = [loaded, *fields.values()]
    on([tab.select], show_settings, components, components)
    press(save, save_settings, components, components)


def _benchmark_tab(site: Site, tab: gr.Tab) -> None:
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


def page(site: Site) -> gr.Blocks:
    # Gradio keeps a copy of each upload; it is deleted after an hour.
    with gr.Blocks(
        title="FaST Studio: research",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(600, 3600),
    ) as blocks:
        with gr.Row(elem_id="top"):
            masthead(site, "FaST Studio · research")
            status_line(site)
        stream_warning(site)
        with gr.Tabs(overflow_behavior="wrap"):
            with gr.Tab("Overview") as tab:
                overview_tab.build(site, tab, blocks)
            for name, build in (
                ("Person", person_tab.build),
                ("Everyone", everyone_tab.build),
                ("Features", features_tab.build),
                ("Benchmark", _benchmark_tab),
                ("Data", data_tab.build),
                ("Settings", _settings_tab),
            ):
                # Laid out ahead of time, so that opening a tab only has to draw its charts.
                with gr.Tab(name, render_children=True) as tab:
                    build(site, tab)
        panel(js_on_load=asset("figures.js"))
    return blocks
