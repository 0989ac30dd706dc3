"""Tuning as a job: start one, follow it, and go on with those that a stop interrupted."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from annotation.answering import adapters, model_card
from annotation.answering.adapters import Checkpoints, Request
from annotation.learning.person_fit import AboutPerson, require_labels
from annotation.runtime.jobs import Running
from annotation.runtime.worker import ModelClient, Priority
from annotation.workspace import Workspace
from fast_core.data import Notice, Report
from fast_core.errors import StudioError
from fast_core.tuning.presets import DEFAULT_PRESET, PRESETS, Round, TuningProgress
from storage import people
from storage.jobs import Job
from storage.people import Person

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TuningView:
    running: Running | None
    last_job: Job | None
    adapter: adapters.Tuning | None
    rounds: tuple[Round, ...]  # Of the running job, or else of the adapter.
    can_fold: bool  # Whether an adapter can be folded for download. False while a job runs.
    other_model: str  # The one that adapters are made for, if it is not the one that answers.


def start(
    space: Workspace, client: ModelClient, person: Person, preset: str | None
) -> Running[adapters.Tuning]:
    study = space.study
    request = Request(preset=preset or DEFAULT_PRESET, model=client.options.model)
    if request.preset not in PRESETS:
        raise StudioError(f"There is no preset called {preset!r}. Choose {' or '.join(PRESETS)}.")
    require_labels(study, person)

    def work(job_report: Report) -> adapters.Tuning:
        job_client = client.for_job(job_report, Priority.TUNING)
        analysis = space.caught_up(job_client, person).analysis
        return adapters.tune(study, job_client, analysis, person, request.preset)

    saved = Checkpoints(study, person.id)
    with study.person_locks[person.id]:
        study.person(person.id)  # They may have been erased meanwhile.
        if space.jobs.active(person.id):
            raise AboutPerson(
                "A tuning job is already under way for this person. Wait for it, or cancel it.",
                "Your training is already under way. Wait for it, or cancel it.",
            )
        saved.save_request(request)
        return space.jobs.submit("tune", work, person.id, discard=saved.discard)


def resume(space: Workspace) -> list[Running[adapters.Tuning]]:
    """Start again the tuning jobs that were interrupted."""
    resumed = []
    for person in people.annotators(space.study):
        if request := Checkpoints(space.study, person.id).request():
            options = replace(space.options, model=request.model or space.options.model)
            client = replace(space.client(), options=options)
            try:
                resumed.append(start(space, client, person, request.preset))
            except StudioError:  # It must not keep the app from starting.
                log.warning("Could not resume tuning for person %d.", person.id)
    return resumed


def start_from_page(space: Workspace, person: Person, preset: str) -> None:
    machine = space.host.machine
    if preset == "paper" and (machine is None or machine.device == "cpu"):
        raise StudioError("Without a GPU that would hold up everybody for hours. Choose Refine.")
    if not space.fitted(person).without_private().weights.any():
        raise StudioError("There is nothing to train it on yet. Pick some more answers first.")
    start(space, space.client(), person, preset)


def run(
    space: Workspace, client: ModelClient, everybody: Sequence[Person], preset: str | None
) -> list[adapters.Tuning]:
    """Tune these people, side by side where there are workers to, and wait for all."""
    jobs: dict[Person, Running[adapters.Tuning]] = {}
    try:
        for person in dict.fromkeys(everybody):
            jobs[person] = start(space, client, person, preset)
        return [jobs[person].follow(client.report) for person in everybody]
    finally:
        for job in jobs.values():  # After a failure or Ctrl+C, nobody waits for the rest.
            job.cancelled = True


def say_what_is_trained(client: ModelClient) -> None:
    local = client.without_server
    if model := local.other_tuned_model:
        client.report(
            Notice(
                f"{local.model} cannot be trained here, so this trains {model}. Its adapters "
                "answer only by the adapter route, and can be downloaded."
            )
        )


def view(space: Workspace, person: Person) -> TuningView:
    running = next(iter(space.jobs.active(person.id)), None)
    adapter = adapters.latest(space.study, person)
    if running:
        rounds = running.progress.rounds if isinstance(running.progress, TuningProgress) else ()
    else:
        rounds = adapter.rounds if adapter else ()
    return TuningView(
        running=running,
        last_job=space.jobs.latest("tune", person.id),
        adapter=adapter,
        rounds=rounds,
        can_fold=not running and model_card.can_fold_now(space, person),
        other_model=space.client().other_tuned_model if space.host.engines else "",
    )
