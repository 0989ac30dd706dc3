"""Every route and every handler, called by people who should get nothing from it."""

import inspect
import re
import shutil
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import quote

import gradio as gr
import httpx
import pytest

from annotation.labelling.people import join
from annotation.pages import address, annotator, app_routes, labelling_routes, room, server
from annotation.pages.access import LABELLING_ONLY, NEEDED
from annotation.pages.researcher.page import page as researcher_page
from storage import people
from storage.people import researcher

pytestmark = pytest.mark.xdist_group("access")

# What they answer to an empty request. Every other route refuses a stranger.
OPEN_ROUTES = {
    "/api/health": 200,
    "/api/status": 200,
    "/api/stream-check": 200,
    "/api/place": 200,
    "/api/join": 422,
    "/api/leave": 200,
}


@pytest.fixture(scope="module")
def space(prepared, workspace, tmp_path_factory):
    folder = shutil.copytree(prepared, tmp_path_factory.mktemp("access") / "study")
    with closing(workspace(folder)) as space:
        space.analyse(space.client())
        yield space


@pytest.fixture(scope="module")
def ada(space, label):
    return label(space, join(space.study, "Ada Private", "W-ada"), 10)


@pytest.fixture(scope="module")
def site(space, ada):
    with address.listen("127.0.0.1", 0) as listener:
        url = address.local_url(*listener.getsockname())
        with server.running(space, listener, url) as site:
            yield site


@pytest.fixture
def change(space):
    """change(**settings) lasts until the test ends."""
    yield space.study.change_settings
    space.study.change_settings(hide_profiles=False, quota=0)


def browser_of(site, person=None):
    browser = httpx.Client(base_url=site.url)
    if person:
        assert browser.get(f"/enter/{person.secret}").status_code == 303
    return browser


def worker_of(site):
    """A browser that has given Ada's worker id."""
    browser = browser_of(site)
    browser.post("/api/join", json={"name": "", "worker_id": "W-ada"}).raise_for_status()
    return browser


ROUTERS = (app_routes.router, app_routes.download_router, labelling_routes.router)


def statuses_of(site, browser, *routers):
    statuses = {}
    for router in routers:
        for route in router(site).routes:
            [method] = route.methods
            path = re.sub(r"{\w+}", "1", route.path)
            with browser.stream(method, path, json={}) as reply:
                statuses[path] = reply.status_code
    return statuses


def assert_every_handler_says(words, blocks, cookies):
    """Call the Python functions themselves, so that the gate cannot hide a missing check."""
    assert blocks.fns
    for handler in blocks.fns.values():
        if handler.fn is None:  # A script, which never reaches the server.
            continue
        try:
            result = handler.fn(SimpleNamespace(cookies=cookies), *[None] * len(handler.inputs))
            said = repr(list(result) if inspect.isgenerator(result) else result)
        except gr.Error as error:
            said = error.message
        assert words in said, handler.name


def test_a_stranger_gets_only_the_open_routes(site):
    statuses = statuses_of(site, browser_of(site), *ROUTERS)
    assert {path: status for path, status in statuses.items() if status != 403} == OPEN_ROUTES
    assert {"/api/vote", "/api/adapter.zip", "/api/command", "/enter/1"} <= set(statuses)


def test_a_worker_id_opens_the_vote_and_no_other_route(site):
    [(name, value)] = worker_of(site).cookies.items()
    browser = httpx.Client(base_url=site.url, headers={"cookie": f"{name}={value}"})
    assert browser.get(f"/enter/{value}").status_code == 403
    statuses = statuses_of(site, browser, *ROUTERS)
    opened = {path: status for path, status in statuses.items() if status != 403}
    assert opened == OPEN_ROUTES | {"/api/vote": 422}


def test_only_the_researcher_gets_the_researchers_routes_and_pages(site, space, ada):
    forger = httpx.Client(base_url=site.url, cookies={site.cookie("researcher"): ada.secret})
    for browser in (browser_of(site), browser_of(site, ada), forger):
        downloads = statuses_of(site, browser, app_routes.download_router)
        del downloads["/api/adapter.zip"]  # An annotator's own.
        assert set(downloads.values()) == {403}
        for page in ("research", "room"):
            for path in ("", "config", "gradio_api/info", "gradio_api/queue/data?session_hash=x"):
                assert browser.get(f"/{page}/{path}").status_code == 403
            for path in ("queue/join", "upload", "run/predict"):
                reply = browser.post(f"/{page}/gradio_api/{path}", json={"fn_index": 0, "data": []})
                assert reply.status_code == 403

    browser = browser_of(site, people.researcher(space.study))
    assert "Ada Private" in browser.get("/api/export/labels.csv").text
    assert browser.get("/research/config").status_code == 200
    guess = {"authorization": "Bearer guess"}
    assert browser.post("/api/command", headers=guess).status_code == 403


def test_handlers_check_the_role(site, ada, change):
    as_annotator = {site.cookie("annotator"): ada.secret, site.cookie("researcher"): ada.secret}
    for blocks in (researcher_page(site), room.page(site)):
        assert_every_handler_says(NEEDED["researcher"], blocks, {})
        assert_every_handler_says(NEEDED["researcher"], blocks, as_annotator)
    blocks = annotator.page(site)
    assert_every_handler_says(NEEDED["annotator"], blocks, {})
    by_worker_id = dict(worker_of(site).cookies)
    assert_every_handler_says(LABELLING_ONLY, blocks, by_worker_id)
    change(quota=20)
    assert_every_handler_says("once you have finished", blocks, as_annotator)


@pytest.mark.parametrize("setting", [{"hide_profiles": True}, {"quota": 20}])
def test_a_blind_study_gives_neither_the_bars_nor_the_adapter(site, ada, change, setting):
    browser = browser_of(site, ada)
    assert "Your taste so far" in browser.get("/api/place").text
    change(**setting)
    assert "Your taste so far" not in browser.get("/api/place").raise_for_status().text
    assert "once you have finished" in browser.get("/api/adapter.zip").json()["error"]


def test_the_open_page_serves_no_file_takes_no_upload_and_names_nobody(site, space):
    stranger = browser_of(site)
    assert stranger.get(f"/gradio_api/file={space.study.folder}/study.duckdb").status_code == 404
    assert stranger.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
    assert stranger.post("/api/join", json={"name": "x" * 2_000_000}).status_code == 413
    for path in ("/", "/config", "/api/status", "/api/place"):
        assert "Ada Private" not in stranger.get(path).raise_for_status().text


def test_not_even_the_researchers_page_serves_a_file_of_the_study(site, space):
    browser = browser_of(site, researcher(site.study))
    for name in ("study.duckdb", "server.json", "study.scratch/uploads/../../study.duckdb"):
        path = quote(f"{space.study.folder}/{name}", safe="")
        assert browser.get(f"/research/gradio_api/file={path}").status_code == 403


def test_a_huge_or_deeply_nested_request_is_refused_and_not_echoed(site):
    def join(content):
        headers = {"content-type": "application/json"}
        return httpx.post(f"{site.url}/api/join", content=content, headers=headers)

    chunks = iter([b" " * 100_000] * 11)  # So no length is declared.
    assert join(chunks).status_code == 413
    assert join(b"[" * 100_000).status_code == 400
    nested = join(b'{"name": ' + b"[" * 400 + b"]" * 400 + b"}")
    assert nested.status_code == 422
    assert nested.json() == {"error": "name: Input should be a valid string."}


def test_another_workers_link_does_not_open_the_labels_of_whoever_used_the_browser(site, space):
    worker = browser_of(site)
    worker.post("/api/join", json={"name": "W1", "worker_id": "W1"})
    assert "data-presentation" in worker.get("/api/place?worker_id=W1%20").text
    assert "Your name" in worker.get("/api/place?worker_id=W2").text
    assert space.study.person_named("W1").worker_id == "W1"


def test_another_site_cannot_post_with_a_persons_cookie(site, ada):
    browser = browser_of(site, ada)
    foreign = {"sec-fetch-site": "cross-site"}
    assert browser.post("/api/leave", headers=foreign).status_code == 403
    assert browser.get("/api/place", headers=foreign).status_code == 200
