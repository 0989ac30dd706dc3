"""`serve` and `demo`: open the study, start the app, print its links, and wait for Ctrl+C."""

import gc
import signal
import sys
import time
import webbrowser
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from annotation import demo, importing
from annotation.cli.terminal import ProgressBar, note, say
from annotation.pages import address, server
from annotation.pages.access import Site
from annotation.runtime import remote
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from fast_core.errors import StudioError
from storage import people


def serve(
    folder: Path,
    options: Options,
    *,
    host: str,
    port: int,
    public_url: str | None,
    origins: Sequence[str],
    is_demo: bool,
) -> None:
    if app := remote.running_app(folder):
        raise StudioError(
            f"The study in {folder} is already being served at {app.url}. "
            "Use that, or another --study."
        )
    with ExitStack() as stack:
        # The port comes first, so that a busy one leaves no new study behind.
        listener = stack.enter_context(address.listen(host, port))
        port = listener.getsockname()[1]
        url = address.public_url(host, port, public_url)
        if is_demo and host in address.EVERYWHERE and not public_url:
            _require_network(url)
        space = stack.enter_context(closing(Workspace(folder, options, create=True)))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.setswitchinterval(0.001)  # A click should not wait long for a thread that is fitting.
        if is_demo:
            _prepare_demo(space)
        importing.add_everyday(space)
        site = stack.enter_context(server.running(space, listener, url, is_demo, origins))
        gc.freeze()  # Or every full collection walks all that was imported, while people wait.
        gc.set_threshold(20_000)

        # On the local network the researcher is at this machine, so their secret need not cross it.
        home = url if public_url else address.local_url(host, port)
        researcher_link = f"{home}/enter/{people.researcher(space.study).secret}"
        say(f"Label at    {url}/\nResearcher  {researcher_link}")
        if is_demo:
            note(_check_address(site, probe=bool(public_url)))
            say(f"Projector   {researcher_link}?room=1")
            if sys.stdout.isatty():
                webbrowser.open(f"{researcher_link}?room=1")
        note(
            f"The study is in {folder}. Keep the researcher's link to yourself. "
            "Ctrl+C stops the app."
        )
        try:
            _show_the_model_arriving(space)
        except KeyboardInterrupt:
            note("Stopping.")


def _show_the_model_arriving(space: Workspace) -> None:
    """Until the app is stopped, show how far the model's download or loading has got."""
    with closing(ProgressBar()) as bar:
        while True:
            time.sleep(0.5)
            if loading := space.jobs.active(kind="model"):
                bar(loading[0].progress)
            else:
                bar.close()


def _require_network(url: str) -> None:
    if not address.reaches_phones(url):
        raise StudioError(
            "This machine is on no network, so phones could not join. Connect to the room's Wi-Fi, "
            "give --public-url, or rehearse alone with --host 127.0.0.1."
        )


def _prepare_demo(space: Workspace) -> None:
    with closing(ProgressBar()) as bar:
        checks = demo.prepare(space, space.client(bar))
    note(*(f"ok: {check}" for check in checks))


def _check_address(site: Site, probe: bool) -> str:
    """Say whether the QR code will work. `probe` tries the address, which may lead anywhere."""
    advice = "Check the proxy or tunnel."
    if probe:
        try:
            if httpx.get(f"{site.url}/api/health", timeout=5).json().get("study") != site.id:
                return f"WARNING: {site.url} leads to something other than this app. {advice}"
        except (httpx.HTTPError, ValueError, AttributeError) as error:
            return f"WARNING: this app did not answer at {site.url} ({error}). {advice}"
    if not address.reaches_phones(site.url):
        return f"WARNING: phones cannot reach {site.url}. Leave out --host, or give --public-url."
    return (
        f"ok: the QR code leads to {site.url}. "
        "Scan it once: only a phone can test the Wi-Fi and the firewall."
    )
