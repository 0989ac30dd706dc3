"""Files to download. They go through routes that check the role, as Gradio's cache checks none."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Depends, Request
from fastapi.responses import FileResponse, Response
from starlette.background import BackgroundTask

from annotation.pages.http.access import Site
from annotation.pages.report import write_report
from fast_core.errors import StudioError

FORMATS = ("jsonl", "csv", "parquet", "xlsx")


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/api")
    personal = site.service.personal
    research = site.service.research

    def download(name: str, write: Callable[[Path], object]) -> Response:
        with ExitStack() as until_sent:
            path = until_sent.enter_context(site.service.hosting.scratch.inside()) / name
            try:
                write(path)
            except OSError as error:
                raise StudioError(f"Cannot write {name}: {error.strerror}.") from None
            remove = BackgroundTask(until_sent.pop_all().close)
        headers = {"cache-control": "no-store"}
        return FileResponse(path, headers=headers, filename=name, background=remove)

    @routes.get("/adapter.zip")
    def own_adapter(request: Request) -> Response:
        person = site.require(request.cookies, "annotator")
        site.require_profile(person)
        return download("adapter.zip", partial(personal.write_adapter, person))

    def researcher(request: Request) -> None:
        site.require(request.cookies, "researcher")

    for_researcher = [Depends(researcher)]

    @routes.get("/people/{person_id}/adapter.zip", dependencies=for_researcher)
    def adapter(person_id: int) -> Response:
        return download("adapter.zip", partial(personal.write_adapter, research.person(person_id)))

    @routes.get("/export/{table}.{extension}", dependencies=for_researcher)
    def export(table: str, extension: str) -> Response:
        if extension not in FORMATS:
            raise StudioError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        return download(f"{table}.{extension}", partial(research.export, table))

    @routes.get("/report.html", dependencies=for_researcher)
    def report() -> Response:
        return download("report.html", partial(write_report, research.report()))

    return routes
