"""Gather what a study's report shows. It holds no secret, so the file can be passed on."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from annotation.answering import adapters
from annotation.labelling.overview import overview
from annotation.learning import evaluating, feature_listing, findings, profiles
from annotation.learning.analysis import Analysis
from annotation.learning.findings import Findings
from annotation.learning.person_fit import Fitted, corrections_by_column
from annotation.operations.doctor import software
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.evaluation.tastes import Tastes
from storage.features import FeatureSet
from storage.study import now

MOST_PROFILES = 100
# A list of what may be shown, so that a new setting stays private until it is added here.
SHOWN_SETTINGS = (
    "title",
    "instructions",
    "consent",
    "code_percent",
    "quota",
    "show",
    "order",
    "repeat_every",
    "check_every",
    "hide_profiles",
    "fit",
    "seed",
)


@dataclass(frozen=True)
class StudyReport:
    title: str
    facts: dict[str, str]
    settings: dict[str, object]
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
        "Responses": f"{asked.sum():,}; {scored.cut:,} were cut for a model",
        "Responses from": ", ".join(authors),
        "People": f"{counted:,} in the analyses, of {len(analysis.people):,}",
        "Labels": f"{state.labels:,}",
        "Krippendorff's alpha": alpha,
        "Scored by": scored.scored_by,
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
    _, with_length = feature_listing.correlations(analysis.scored)
    return StudyReport(
        title=study.settings.title,
        facts=_facts(study, analysis),
        settings={name: getattr(study.settings, name) for name in SHOWN_SETTINGS},
        feature_set=analysis.scored.feature_set,
        with_length=with_length,
        evaluation=evaluation,
        findings=findings.find(study, analysis, client.report) if len(analysis.counted) else None,
        tastes=analysis.tastes(),
        profiles=tuple(map(profiles.describe, fits)),
        adapters={name: tuning for name, tuning in tunings.items() if tuning},
    )
