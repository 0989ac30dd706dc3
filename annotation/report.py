"""A study or a benchmark as files to pass on. They hold no secret, and need no network."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from annotation.answering import adapters
from annotation.comparison.results import FINGERPRINT, Results, as_tables, markdown
from annotation.display import people_charts, study_charts
from annotation.display.templates import asset, html
from annotation.doctor import software
from annotation.kit import gathering, methods
from annotation.labelling.people import overview
from annotation.learning import evaluating, feature_history, profiles
from annotation.learning.analysis import Analysis
from annotation.learning.evaluating import Findings
from annotation.learning.person_fit import Fitted, corrections_by_column
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.errors import StudioError
from fast_core.evaluation.groups import Tastes
from fast_core.text import words
from storage.features import FeatureSet
from storage.labels import IN_APP
from storage.study import now

MOST_PROFILES = 100


BENCHMARK_FILES = ("results.json", "results.md", "results.html")


@dataclass(frozen=True)
class StudyReport:
    title: str
    facts: dict[str, str]
    methods: str
    shown_to_people: dict[str, str]  # Empty if nobody who counts labelled in the app.
    feature_set: FeatureSet
    with_length: np.ndarray
    evaluation: evaluating.Evaluation | str  # Or why there is none.
    findings: Findings | None
    tastes: Tastes | None
    profiles: tuple[profiles.Profile, ...]  # Of the people with most labels.
    adapters: dict[str, adapters.Tuning]


def _facts(study: LiveStudy, analysis: Analysis) -> dict[str, str]:
    scored = analysis.scored
    state = overview(study)
    asked = scored.questionnaire.asked
    writers = compress(scored.questionnaire.authors, asked)
    authors = dict.fromkeys(author or "imported files" for author in writers)
    counted = len(analysis.population.people)
    alpha = "no pair has two labels" if state.alpha is None else f"{state.alpha:.2f}"
    return {
        "Made": f"{now():%Y-%m-%d %H:%M} UTC",
        "Questions": f"{state.questions:,}",
        "Responses": f"{asked.sum():,}, with {scored.cut:,} cut for a model",
        "Responses from": ", ".join(authors),
        "People": f"{counted:,} in the analyses, of {len(analysis.people):,}",
        "Labels": f"{len(analysis.counted):,} in the analyses",
        "Krippendorff's alpha": alpha,
        "Scored by": scored.scored_by,
        "Seed": str(analysis.seed),
        "Software": software(),
        "Fingerprint": analysis.fingerprint,
    }


def gather(study: LiveStudy, client: ModelClient, analysis: Analysis) -> StudyReport:
    evaluation: evaluating.Evaluation | str
    try:
        evaluation = evaluating.evaluate(study, client, analysis)
    except StudioError as error:
        evaluation = str(error)

    shown = [person for person in analysis.labelled_people if not person.excluded]
    busiest = sorted(shown, key=lambda person: -len(analysis.rows[person.id]))[:MOST_PROFILES]
    fits = [
        replace(
            Fitted.as_analysed(analysis, person.id),
            by_hand=corrections_by_column(study, analysis.scored.features, person),
        )
        for person in busiest
    ]
    tunings = {person.name: adapters.latest(study, person) for person in shown}
    data = gathering.gather(study, analysis) if len(analysis.counted) else None
    in_app = data is not None and any(label.source in IN_APP for label in data.labels)
    texts = {"Instructions": study.settings.instructions, "Consent": study.settings.consent}
    _, with_length = feature_history.correlations(analysis.scored)
    return StudyReport(
        title=study.settings.title,
        facts=_facts(study, analysis),
        methods=methods.about_the_data(data) if data else "",
        shown_to_people={name: text for name, text in texts.items() if text and in_app},
        feature_set=analysis.scored.feature_set,
        with_length=with_length,
        evaluation=evaluation,
        findings=evaluating.findings_of(study, analysis, client.report)
        if len(analysis.counted)
        else None,
        tastes=analysis.tastes(),
        profiles=tuple(map(profiles.describe, fits)),
        adapters={name: tuning for name, tuning in tunings.items() if tuning},
    )


def write_report(report: StudyReport, path: Path) -> None:
    figures = {}
    if not isinstance(report.evaluation, str):
        figures["Held-out accuracy"] = study_charts.evaluation(report.evaluation.results)
    if report.tastes and len(report.tastes.names) > 1:
        figures["People by features"] = people_charts.heat_map(report.tastes)
        figures["Taste map"] = people_charts.taste_map(report.tastes)
    if report.findings and (spreads := people_charts.disagreement(report.findings.features)):
        figures["Where people differ most"] = spreads
    path.write_text(_page("report.page", figures, report.facts, report), "utf-8")


def benchmark_files(results: Results) -> dict[str, str]:
    """The text of each of `BENCHMARK_FILES`."""
    tables = as_tables(results)
    page = _page("benchmark.page", study_charts.figures(results), results.facts, results, tables)
    texts = (results.as_json(indent=2), markdown(results), page)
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
