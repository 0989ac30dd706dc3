"""Put the routes and the pages together, and run them until told to stop."""

import asyncio
import logging
import os
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

import gradio as gr
import uvicorn
from anyio import to_thread
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError

from annotation.answering import tuning_jobs
from annotation.display.templates import asset
from annotation.pages import (
    address,
    annotator,
    app_routes,
    embed_routes,
    errors,
    labelling_routes,
    room,
)
from annotation.pages.access import Site
from annotation.pages.api import app as api
from annotation.pages.api.proxy import Proxy
from annotation.pages.gate import Gate
from annotation.pages.researcher.page import page as researcher_page
from annotation.runtime import remote
from annotation.workspace import Workspace
from fast_core.assets import ASSETS
from fast_core.errors import StudioError
from storage import people
from storage.study import LOGS

LOGGERS = ("annotation", "storage", "uvicorn.error")
FILE_BYTES = 5_000_000

LARGEST_UPLOAD = "500mb"
# Longer than a proxy keeps its own, so that it never sends a vote down a closing connection.
KEEP_ALIVE_SECONDS = 75
GRACE_SECONDS = 1  # At a stop, for replies that are under way.
THREADS = 200  # For routes. Answers being written each hold one, and must leave plenty for votes.
# Gradio's own millisecond, for three pages, takes the interpreter from every vote.
QUEUE_POLL_SECONDS = 0.025
FONTS = ["ui-sans-serif", "system-ui", "Segoe UI", "Roboto", "Noto Sans", "sans-serif"]
PAGES = {"/research": researcher_page, "/room": room.page, "": annotator.page}
log = logging.getLogger(__name__)


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Log to the study's folder while the block lasts. Warnings also go to the terminal."""
    (folder / LOGS).mkdir(exist_ok=True)
    file = RotatingFileHandler(
        folder / LOGS / "app.log", maxBytes=FILE_BYTES, backupCount=2, encoding="utf-8"
    )
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    formatter.converter = time.gmtime
    file.setFormatter(formatter)
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    loggers = [logging.getLogger(name) for name in LOGGERS]
    for logger in loggers:
        logger.setLevel(logging.WARNING if logger.name.startswith("uvicorn") else logging.INFO)
        logger.handlers += [file, terminal]
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(file)
            logger.removeHandler(terminal)
        file.close()


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = THREADS
    yield
    await app.state.proxy.close()


def _theme() -> gr.themes.Base:
    """System fonts, so that nothing is fetched, and colours dark enough to read."""
    return gr.themes.Base(
        primary_hue="blue", neutral_hue="slate", font=FONTS, font_mono=["ui-monospace", "monospace"]
    ).set(
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_300",
        block_title_text_color="*neutral_700",
        block_info_text_color="*neutral_600",
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_700",
        button_secondary_background_fill_dark="*neutral_700",
        input_border_width="1px",
        input_border_color="*neutral_300",
        input_border_color_dark="*neutral_600",
    )


def build(site: Site) -> Gate:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    os.environ["GRADIO_TEMP_DIR"] = str(site.study.scratch.uploads)
    app = FastAPI(openapi_url=None, lifespan=_lifespan)
    for error in (StudioError, RequestValidationError):
        app.add_exception_handler(error, errors.for_a_page)
    app.include_router(app_routes.router(site))
    app.include_router(app_routes.download_router(site))
    app.include_router(labelling_routes.router(site))
    app.include_router(embed_routes.router(site))
    app.state.proxy = Proxy()
    app.mount("/v1", api.build(site, app.state.proxy))
    for path, page in PAGES.items():
        blocks = page(site).queue(default_concurrency_limit=None)
        blocks._queue.sleep_when_free = QUEUE_POLL_SECONDS
        blocks._queue.progress_update_sleep_when_free = QUEUE_POLL_SECONDS
        gr.mount_gradio_app(
            app,
            blocks,
            path or "/",
            root_path=site.prefix + path or None,
            theme=_theme(),
            css=asset("style.css") + ("" if path else asset("label.css") + asset("annotator.css")),
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            max_file_size=LARGEST_UPLOAD,
            favicon_path=None if path else str(ASSETS.joinpath("web/icon.svg")),
        )
    return Gate(app, site)


class _Server(uvicorn.Server):
    """Every open page holds a stream. Uvicorn would cancel each, and log a traceback for it."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


@contextmanager
def _serving(site: Site, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        build(site),
        log_config=None,
        access_log=False,  # A link's path holds its secret.
        timeout_graceful_shutdown=5 * GRACE_SECONDS,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    server = _Server(config)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise StudioError("The web server did not start. The lines above say why.")
            time.sleep(0.02)
        log.info("Serving at %s.", site.url)
        yield
    finally:
        site.space.stopping = True
        server.should_exit = True
        thread.join()
        site.space.stopping = False
        log.info("Stopped.")


@contextmanager
def running(
    space: Workspace,
    listener: socket.socket,
    url: str,
    is_demo: bool = False,
    origins: Sequence[str] = (),
) -> Iterator[Site]:
    """Serve the app from a thread for as long as the block lasts."""
    host, port = listener.getsockname()[:2]
    with (
        remote.announce(space.study.folder, address.local_url(host, port)) as announced,
        logging_to(space.study.folder),
    ):
        people.researcher(space.study)  # Made now, before two requests can race to.
        site = Site(space, url, announced.key, is_demo, tuple(origins))
        with _serving(site, listener), space.working_ahead():
            tuning_jobs.resume(space)
            yield site
