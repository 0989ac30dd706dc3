"""Check what was asked for, run it, and keep the results."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace

from annotation.comparison import generating, predicting
from annotation.comparison.bench import Bench
from annotation.comparison.generating import Contest
from annotation.comparison.results import FINGERPRINT, Predicted, Results
from annotation.learning import built_in
from annotation.learning.analysis import Analysis
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient, Priority
from annotation.workspace import Workspace
from fast_core.comparison.judging import Persona
from fast_core.comparison.plans import (
    GENERATORS,
    METHODS,
    PLANS,
    PREDICTORS,
    Plan,
    Setting,
    default_plan,
)
from fast_core.errors import StudioError
from fast_core.text import counted
from storage import jobs
from storage.study import now

GROUPS = {"predictors": PREDICTORS, "generators": GENERATORS}
MOST_SPLITS = 100


@dataclass(frozen=True)
class Request:
    """Whatever is left empty comes from the preset."""

    preset: str | None
    methods: tuple[str, ...]
    labels: tuple[int, ...]
    splits: int | None
    people: tuple[str, ...]
    judge: str | None
    personas: dict[str, Persona]


def _checked_methods(request: Request) -> list[str]:
    """Refuse a bad request. Otherwise return its methods, in the order of the tables."""
    if request.preset and request.preset not in PLANS:
        raise StudioError(
            f"There is no benchmark preset called {request.preset!r}. Choose {' or '.join(PLANS)}."
        )
    labels_ok = min(request.labels, default=1) >= 1
    splits_ok = request.splits is None or 0 < request.splits <= MOST_SPLITS
    if not (labels_ok and splits_ok):
        raise StudioError(
            f"Numbers of labels must be 1 or more, and splits from 1 to {MOST_SPLITS}."
        )
    wanted: set[str] = set()
    for name in request.methods or GROUPS:
        wanted.update(GROUPS.get(name, [name]))
    if unknown := sorted(wanted - METHODS.keys()):
        known = ", ".join([*GROUPS, *METHODS])
        raise StudioError(f"There is no method called {unknown[0]!r}. Choose from: {known}.")
    return [method for method in METHODS if method in wanted]


def _plan(plan: Plan, request: Request) -> Plan:
    if sizes := tuple(sorted(set(request.labels))):
        plan = replace(plan, labels=sizes, model_labels=sizes)
    if request.splits:
        plan = replace(plan, splits=request.splits, model_splits=request.splits)
    return plan


def _built_in_names(study: LiveStudy) -> list[str]:
    """The labelled built-in questionnaires that this study holds."""
    authors = study.questionnaire.authors
    return [name for name in built_in.LABELLED if built_in.author(name) in authors]


def _personas(study: LiveStudy, analysis: Analysis, request: Request) -> dict[int, Persona]:
    """By person: the built-in questionnaires' personas, and over them those of the request."""
    by_name: dict[str, Persona] = {}
    for name in _built_in_names(study):
        by_name |= built_in.personas(name)
    personas = {
        person.id: by_name[person.name]
        for person in analysis.people.values()
        if person.name in by_name and person.origin == "imported"
    }
    for name, persona in request.personas.items():
        personas[study.person_named(name).id] = persona
    return personas


def _caveats(study: LiveStudy, preset: str) -> list[str]:
    notes = []
    if preset == "smoke":
        notes.append(
            "The smoke preset only checks the wiring. Its figures mean nothing: "
            "do not publish them."
        )
    for name in _built_in_names(study):
        notes.append(
            f"The {name} questionnaire is model-written and model-labelled. "
            "Figures on it are not comparable with the paper's."
        )
    return notes


def _facts(bench: Bench, preset: str) -> dict[str, str]:
    scored = bench.analysis.scored
    features = f"{len(bench.features)} of set {scored.feature_set.version}"
    return {
        "Preset": f"{preset}, seed {bench.setting.seed}",
        "Made": f"{now():%Y-%m-%d %H:%M} UTC",
        "Machine": f"{bench.client.machine}; {platform.machine()}, {os.cpu_count()} cores",
        "Language model": bench.setting.model,
        "Reward model": f"{bench.setting.embedder} with a scalar head",
        "Features": f"{features}, scored by {scored.scored_by}",
        FINGERPRINT: bench.analysis.fingerprint,
    }


def _about_generators(contest: Contest) -> str:
    plan = contest.bench.plan
    tuning = plan.effort.tuning
    return (
        f"{counted(len(contest.people), 'person', 'people')}, "
        f"{counted(plan.model_labels[-1], 'label')} each, "
        f"{counted(len(contest.prompts), 'test prompt')}, "
        f"answers of up to {plan.effort.decoding.max_tokens} tokens; "
        f"{counted(tuning.rounds, 'round')} of {tuning.plain_samples + tuning.steered_samples} "
        f"samples on up to {tuning.prompts} prompts; best of {plan.effort.best_of}"
    )


def _about_predictors(plan: Plan, predictions: Sequence[Predicted]) -> str:
    return (
        f"{counted(len(predictions[0].by_person), 'person', 'people')}; "
        f"head to head on {plan.model_splits} of {counted(plan.splits, 'split')}, "
        f"with up to {plan.test_labels} test picks a person; "
        "the sweep on every split and every test pick"
    )


def _choose_judge(bench: Bench, named: str | None) -> str:
    """The named model, or else the server's if it took no part in training, or else the plan's."""
    client = bench.client
    server = client.options.server
    in_training = {bench.setting.model, *(feature.model for feature in bench.features)}
    if named:
        judge = client.model if server and named == server.model else named
    elif server and client.model not in in_training:
        judge = client.model
    else:
        judge = bench.plan.judge or bench.setting.model
    if judge in in_training:
        bench.notes.append(f"The judge {judge} took part in training. Name another with --judge.")
    return judge


def run(space: Workspace, client: ModelClient, request: Request) -> Results:
    study = space.study
    methods = _checked_methods(request)
    named = [study.person_named(name).id for name in request.people]
    analysis = space.analyse(client)
    preset = request.preset or default_plan(client.machine)
    plan = _plan(PLANS[preset], request)
    bench = Bench(
        study=study,
        client=replace(client, priority=Priority.TUNING),
        analysis=analysis,
        plan=plan,
        setting=Setting(
            client.tuned_model, analysis.scored.embedder, plan.effort, study.settings.seed
        ),
        notes=_caveats(study, preset),
    )
    contest = Contest(bench, _personas(study, analysis, request), named)
    facts = _facts(bench, preset)

    predictors = [method for method in methods if method in PREDICTORS]
    generators = [method for method in methods if method in GENERATORS]
    if generators:  # Before the predictors take their time, as choosing the people may refuse.
        facts["Generators"] = _about_generators(contest)
    predictions: tuple[Predicted, ...] = ()
    sweep: tuple[Predicted, ...] = ()
    if predictors:
        predictions, sweep = predicting.run(bench, predictors)
        facts["Predictors"] = _about_predictors(plan, predictions)
    generations = None
    if generators:
        judge = _choose_judge(bench, request.judge)
        generations = generating.judge(contest, contest.run(generators), judge)

    outcome = Results(facts, tuple(bench.notes), predictions, sweep, generations)
    jobs.save_benchmark(study, outcome.as_json(), set(analysis.rows))
    return outcome
