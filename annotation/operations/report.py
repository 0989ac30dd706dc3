"""Gather what a study's report shows. It holds no secret, so the file can be passed on."""

import platform
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version

import numpy as np

from annotation.answering import adapters
from annotation.labelling.overview import overview
from annotation.learning import evaluating, feature_sets, profiles, steps
from annotation.learning.tastes import Tastes, tastes
from annotation.workspace import Work
from fast_core.errors import StudioError
from storage.features import FeatureSet
from storage.study import now

MOST_PROFILES = 100
PACKAGES = ("fast-studio", "torch", "transformers", "peft", "sentence-transformers", "duckdb", "numpy")


@dataclass(frozen=True)
class StudyReport:
    title: str
    facts: dict[str, str]
    settings: dict[str, object]
    feature_set: FeatureSet
    with_length: np.ndarray
    evaluation: evaluating.Evaluation | str  # Or why there is none.
    tastes: Tastes | None
    profiles: tuple[profiles.Profile, ...]  # Of the people with most labels.
    adapters: dict[str, adapters.Tuning]


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} (not installed as a package)"


def software() -> str:
    return ", ".join([f"Python {platform.python_version()}", *map(_version, PACKAGES)])


def gather(work: Work) -> StudyReport:
    space, analysis = work.space, steps.analyse(work)
    scored, state = analysis.scored, overview(space)
    evaluation: evaluating.Evaluation | str
    try:
        evaluation = evaluating.evaluate(work)
    except StudioError as error:
        evaluation = str(error)
    shown = [analysis.people[i] for i in analysis.rows if not analysis.people[i].excluded]
    busiest = sorted(shown, key=lambda person: -len(analysis.rows[person.id]))[:MOST_PROFILES]
    facts = {
        "Made": f"{now():%Y-%m-%d %H:%M} UTC",
        "Questions": f"{len(scored.questionnaire.prompts):,}",
        "Responses": f"{len(scored.scores):,}, of which {scored.cut:,} were cut for a model",
        "Responses from": ", ".join({author or "imported files": None for author in scored.questionnaire.authors}),
        "People": f"{len(analysis.population.people):,} in the analyses, of {len(analysis.people):,}",
        "Labels": f"{state.labels:,}",
        "Krippendorff's alpha": "no pair has two labels" if state.alpha is None else f"{state.alpha:.2f}",
        "Scored by": scored.scored_by,
        "Software": software(),
    }
    return StudyReport(
        space.settings.title,
        facts,
        {name: value for name, value in asdict(space.settings).items() if name != "completion_code"},
        scored.feature_set,
        feature_sets.correlations(scored)[1],
        evaluation,
        tastes(analysis),
        tuple(profiles.describe(analysis, p, analysis.own(p.id), analysis.beliefs[p.id]) for p in busiest),
        {person.name: tuning for person in shown if (tuning := adapters.latest(space, person))},
    )
