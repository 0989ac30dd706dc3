"""Put the routes and the pages together, and run them until told to stop."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from importlib.resources import files
from pathlib import Path

import gradio as gr
import httpx
import uvicorn
from anyio import to_thread
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError

from annotation.operations import background, demo, transfer
from annotation.pages.annotator import page as annotator
from annotation.pages.http import address, app_log, routes
from annotation.pages.http.access import Site
from annotation.pages.http.chat_routes import chat_routes
from annotation.pages.http.gate import Gate
from annotation.pages.researcher import page as researcher
from annotation.pages.researcher import room
from annotation.pages.templates import asset
from annotation.runtime import remote
from annotation.runtime.options import Options
from annotation.terminal import ProgressBar, note, say
from annotation.workspace import Workspace
from fast_core.errors import StudioError
from storage import people

LARGEST_UPLOAD = "500mb"
KEEP_ALIVE_SECONDS = 75  # Longer than a proxy keeps its own, so that it never sends a vote down a closing connection.
THREADS = 200  # For routes. Answers being written each hold one, and must leave plenty for votes.
QUEUE_POLL_SECONDS = 0.025  # Gradio's own millisecond, for three pages, takes the interpreter from every vote.
FONTS = ["ui-sans-serif", "system-ui", "Segoe UI", "Roboto", "Noto Sans", "sans-serif"]
log = logging.getLogger(__name__)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = THREADS
    yield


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
    app = FastAPI(openapi_url=None, lifespan=_lifespan)
    for error in (StudioError, RequestValidationError):
        app.add_exception_handler(error, routes.error_response)
    for router in (routes.open_routes, routes.annotator_routes, routes.researcher_routes, chat_routes):
        app.include_router(router(site))
    for path, page in (("/research", researcher.page), ("/room", room.page), ("", annotator.page)):
        blocks = page(site).queue(default_concurrency_limit=None)
        blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = QUEUE_POLL_SECONDS
        gr.mount_gradio_app(
            app,
            blocks,
            path or "/",
            root_path=site.prefix + path or None,
            theme=_theme(),
            css=asset("style.css"),
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            max_file_size=LARGEST_UPLOAD,
            blocked_paths=[str(site.space.study.folder)],
            favicon_path=None if path else str(files("assets").joinpath("web/icon.svg")),
        )
    return Gate(app, site)


@contextmanager
def running(space: Workspace, listener: socket.socket, url: str, is_demo: bool = False) -> Iterator[Site]:
    """The app, served from a thread for as long as the block lasts."""
    local = address.local_url(*listener.getsockname()[:2])
    with remote.announce(space.study.folder, local) as announced, app_log.logging_to(space.study.folder):
        site, stop = Site(space, url, announced.key, is_demo), threading.Event()
        people.researcher(space.study)
        # There is no access log, because a link's path holds its secret.
        config = uvicorn.Config(
            build(site),
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        server = uvicorn.Server(config)
        threads = [
            threading.Thread(target=server.run, args=([listener],)),
            threading.Thread(target=background.keep_fitting, args=(space, stop)),
        ]
        space.serving = True
        try:
            for thread in threads:
                thread.start()
            while not server.started:
                if not threads[0].is_alive():
                    raise StudioError("The web server did not start. The lines above say why.")
                time.sleep(0.02)
            log.info("Serving at %s.", url)
            background.prepare(space.work())
            yield site
        finally:
            space.serving, server.should_exit = False, True
            stop.set()
            for thread in threads:
                thread.join()
            log.info("Stopped.")


def serve(folder: Path, options: Options, host: str, port: int, public_url: str | None, is_demo: bool) -> None:
    if app := remote.running_app(folder):
        raise StudioError(f"The study in {folder} is already being served at {app.url}. Use that, or another --study.")
    with ExitStack() as stack:
        # The port comes first, so that a busy one leaves no new study behind.
        listener = stack.enter_context(address.listen(host, port))
        url = address.public_url(host, listener.getsockname()[1], public_url)
        if is_demo and host in address.EVERYWHERE and not public_url and not address.reaches_phones(url):
            raise StudioError(
                "This machine is on no network, so phones could not join. Connect to the room's Wi-Fi, "
                "give --public-url, or rehearse alone with --host 127.0.0.1."
            )
        space = stack.enter_context(closing(Workspace(folder, options, create=True)))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.setswitchinterval(0.001)  # A click should not wait long for a thread that is scoring or fitting.
        if is_demo:
            with closing(ProgressBar()) as bar:
                checks = demo.prepare(space.work(bar))
            note(*(f"ok: {check}" for check in checks))
        transfer.add_built_in(space)
        site = stack.enter_context(running(space, listener, url, is_demo))
        gc.freeze()  # Or every full collection walks all that was imported, while the room waits.

        # On the local network the researcher is at this machine, so their secret need not cross it.
        home = url if public_url else address.local_url(host, listener.getsockname()[1])
        own = f"{home}/enter/{people.researcher(space.study).secret}"
        say(f"Label at    {url}/\nResearcher  {own}")
        if is_demo:
            note(_check_address(site, probe=bool(public_url)))
            say(f"Projector   {own}?room=1")
            if sys.stdout.isatty():
                webbrowser.open(f"{own}?room=1")
        note(f"The study is in {folder}. Keep the researcher's link to yourself. Ctrl+C stops the app.")
        try:
            while True:
                time.sleep(3600)
        except KeyboardInterrupt:
            note("Stopping.")


def _check_address(site: Site, probe: bool) -> str:
    if probe:
        try:
            if httpx.get(f"{site.url}/api/health", timeout=5).json().get("study") != site.id:
                return f"WARNING: {site.url} leads to something other than this app. Check the proxy or tunnel."
        except (httpx.HTTPError, ValueError, AttributeError) as error:
            return f"WARNING: this app did not answer at {site.url} ({error}). Check the proxy or tunnel."
    if not address.reaches_phones(site.url):
        return f"WARNING: phones cannot reach {site.url}. Leave out --host, or give --public-url."
    return f"ok: the QR code leads to {site.url}. Scan it once: only a phone can test the Wi-Fi and the firewall."
