"""Check what was asked for, run it, and keep the results."""

import os
import platform
from dataclasses import dataclass, replace

from annotation.benchmark import judging, predicting, results
from annotation.benchmark.bench import Bench
from annotation.benchmark.generating import Contest
from annotation.benchmark.results import Results
from annotation.labelling import built_in, people
from annotation.learning import steps
from annotation.runtime.worker import Priority
from annotation.workspace import Work
from fast_core.errors import StudioError
from fast_core.evaluation.comparison.cases import Setting
from fast_core.evaluation.comparison.personas import Persona
from fast_core.evaluation.comparison.plans import GENERATORS, METHODS, PLANS, PREDICTORS, Plan, default_plan
from storage import benchmarks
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


def _check(request: Request) -> list[str]:
    """The methods asked for, in the order of the tables."""
    if request.preset and request.preset not in PLANS:
        raise StudioError(f"There is no benchmark preset called {request.preset!r}. Choose {' or '.join(PLANS)}.")
    if min(request.labels, default=1) < 1 or not (request.splits is None or 0 < request.splits <= MOST_SPLITS):
        raise StudioError(f"Numbers of labels must be 1 or more, and splits from 1 to {MOST_SPLITS}.")
    wanted = {method for name in request.methods or GROUPS for method in GROUPS.get(name, [name])}
    if unknown := sorted(wanted - METHODS.keys()):
        raise StudioError(f"There is no method called {unknown[0]!r}. Choose from: {', '.join([*GROUPS, *METHODS])}.")
    return [method for method in METHODS if method in wanted]


def _plan(plan: Plan, request: Request) -> Plan:
    if sizes := tuple(sorted(set(request.labels))):
        plan = replace(plan, labels=sizes, model_labels=sizes)
    return replace(plan, splits=request.splits, model_splits=request.splits) if request.splits else plan


def _personas(bench: Bench, given: dict[str, Persona]) -> dict[int, Persona]:
    space, known = bench.work.space, dict[str, Persona]()
    for name in built_in.LABELLED:
        if built_in.author(name) in space.questionnaire.authors:
            known |= built_in.personas(name)
            bench.notes.append(
                f"The {name} questionnaire is model-written and model-labelled. "
                "Figures on it are not comparable with the paper's."
            )
    found = {p.id: known[p.name] for p in bench.analysis.people.values() if p.name in known and p.origin == "imported"}
    return found | {people.find(space, name).id: persona for name, persona in given.items()}


def run(work: Work, request: Request) -> Results:
    space, methods = work.space, _check(request)
    named = [people.find(space, name).id for name in request.people]
    analysis, preset = steps.analyse(work), request.preset or default_plan(work.machine)
    plan, scored = _plan(PLANS[preset], request), analysis.scored
    setting = Setting(work.local_model, scored.embedder, plan.effort, space.settings.seed)
    bench = Bench(replace(work, priority=Priority.TUNING), analysis, plan, setting)
    if preset == "smoke":
        bench.notes.append("The smoke preset only checks the wiring. Its figures mean nothing: do not publish them.")
    contest = Contest(bench, _personas(bench, request.personas), named)
    facts = {
        "Preset": f"{preset}, seed {setting.seed}",
        "Made": f"{now():%Y-%m-%d %H:%M} UTC",
        "Machine": f"{work.machine}; {platform.machine()}, {os.cpu_count()} cores",
        "Language model": setting.model,
        "Reward model": f"{setting.embedder} with a scalar head",
        "Features": f"{len(bench.features)} of set {scored.feature_set.version}, scored by {scored.scored_by}",
    }

    predictors, generators = ([method for method in methods if method in group] for group in GROUPS.values())
    if generators:
        tuning, count = plan.effort.tuning, len(contest.people)  # Before the predictors, as it may refuse.
        facts["Generators"] = (
            f"{count} people, {plan.model_labels[-1]} labels each, {len(contest.prompts)} test prompts, answers of up "
            f"to {plan.effort.decoding.max_tokens} tokens; {tuning.rounds} rounds of "
            f"{tuning.plain_samples + tuning.steered_samples} samples on up to {tuning.prompts} prompts; "
            f"best of {plan.effort.best_of}"
        )
    predictions, sweep = predicting.run(bench, predictors) if predictors else ((), ())
    if predictors:
        facts["Predictors"] = (
            f"{len(predictions[0].by_person)} people; head to head on {plan.model_splits} of {plan.splits} splits, "
            f"with up to {plan.test_labels} test picks a person; the sweep on every split and every test pick"
        )
    generations = None
    if generators:
        judge, server = request.judge or plan.judge or setting.model, work.options.server
        in_training = {setting.model, *(feature.model for feature in bench.features)}
        if server and (request.judge == server.model or not (request.judge or work.model in in_training)):
            judge = work.model
        if judge in in_training:
            bench.notes.append(f"The judge {judge} took part in training. Name another with --judge.")
        generations = judging.judge(contest, contest.run(generators), judge)

    found = Results(facts, tuple(bench.notes), predictions, sweep, generations)
    benchmarks.save(space.study, results.JSON.dump_json(found).decode(), set(analysis.rows))
    return found
