"""Files to download. They go through routes that check the role, as Gradio's cache checks none."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Depends, Request
from fastapi.responses import FileResponse, Response
from starlette.background import BackgroundTask

from annotation.answering import model_card
from annotation.operations import exporting
from annotation.operations.report import gather
from annotation.pages.http.access import Site
from annotation.pages.report import write_report
from annotation.runtime.worker import Priority
from fast_core.errors import StudioError
from storage.people import Person

FORMATS = ("jsonl", "csv", "parquet", "xlsx")


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/api")
    space, study = site.space, site.study

    def download(name: str, write: Callable[[Path], object]) -> Response:
        with ExitStack() as until_sent:
            path = until_sent.enter_context(study.scratch.inside()) / name
            try:
                write(path)
            except OSError as error:
                raise StudioError(f"Cannot write {name}: {error.strerror}.") from None
            remove = BackgroundTask(until_sent.pop_all().close)
        headers = {"cache-control": "no-store"}
        return FileResponse(path, headers=headers, filename=name, background=remove)

    def adapter_of(person: Person) -> Response:
        client = space.client(priority=Priority.TYPED)
        return download(
            "adapter.zip", partial(model_card.write, study, client, space.caches.ready, person)
        )

    @routes.get("/adapter.zip")
    def own_adapter(request: Request) -> Response:
        person = site.require(request.cookies, "annotator")
        site.require_profile(person)
        return adapter_of(person)

    def researcher(request: Request) -> None:
        site.require(request.cookies, "researcher")

    for_researcher = [Depends(researcher)]

    @routes.get("/people/{person_id}/adapter.zip", dependencies=for_researcher)
    def adapter(person_id: int) -> Response:
        return adapter_of(study.person(person_id))

    @routes.get("/export/{table}.{extension}", dependencies=for_researcher)
    def export(table: str, extension: str) -> Response:
        if extension not in FORMATS:
            raise StudioError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        return download(
            f"{table}.{extension}", partial(exporting.write, space, space.client(), table)
        )

    @routes.get("/report.html", dependencies=for_researcher)
    def report() -> Response:
        gathered = gather(study, space.client(), space.analyse(space.client()))
        return download("report.html", partial(write_report, gathered))

    return routes
