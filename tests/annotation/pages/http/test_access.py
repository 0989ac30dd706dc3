"""Every route and every handler, called by people who should get nothing from it."""

import inspect
import re
from types import SimpleNamespace

import gradio as gr
import httpx
import pytest

from annotation.pages.annotator import page as annotator
from annotation.pages.http import routes
from annotation.pages.http.access import NEEDED, Site
from annotation.pages.researcher import page as researcher
from annotation.pages.researcher import room
from storage import people


@pytest.fixture
def ada(space, label):
    return label(space, "Ada Private", 10)


@pytest.fixture
def site(space, serve, ada):
    return serve(space)


def client(site, person=None):
    opened = httpx.Client(base_url=site.url)
    if person:
        assert opened.get(f"/enter/{person.secret}").status_code == 303
    return opened


def statuses(caller, router):
    calls = [
        (method, re.sub(r"{\w+}", "1", route.path))
        for route in router.routes
        for method in route.methods
    ]
    return {path: caller.request(method, path, json={}).status_code for method, path in calls}


def call_every_handler(page, site, cookies):
    """Straight to the Python functions, so that the gate in front of them cannot hide a missing check."""
    for handler in page(site).fns.values():
        try:
            result = handler.fn(SimpleNamespace(cookies=cookies), *[None] * len(handler.inputs))
            yield repr(list(result) if inspect.isgenerator(result) else result)
        except gr.Error as error:
            yield error.message


def test_routes_check_the_role(site, ada):
    stranger, person = client(site), client(site, ada)
    forged = httpx.Client(base_url=site.url, cookies={site.cookie("researcher"): ada.secret})
    assert set(statuses(stranger, routes.annotator_routes(site)).values()) == {403}
    for caller in (stranger, person, forged):
        assert set(statuses(caller, routes.researcher_routes(site)).values()) == {403}
        for page in ("research", "room"):
            for path in ("", "config", "gradio_api/info", "gradio_api/queue/data?session_hash=x"):
                assert caller.get(f"/{page}/{path}").status_code == 403
            for path in ("queue/join", "upload", "run/predict"):
                assert (
                    caller.post(
                        f"/{page}/gradio_api/{path}", json={"fn_index": 0, "data": []}
                    ).status_code
                    == 403
                )
    open_to_all = {"/api/health": 200, "/api/status": 200, "/api/place": 200, "/api/join": 422}
    assert statuses(stranger, routes.open_routes(site)) == open_to_all | {
        "/enter/1": 403,
        "/api/command": 403,
    }

    boss = client(site, people.researcher(site.space.study))
    assert "Ada Private" in boss.get("/api/export/labels.csv").text
    assert boss.get("/research/config").status_code == 200
    assert boss.post("/api/command", headers={"authorization": "Bearer guess"}).status_code == 403


def test_handlers_check_the_role(space, ada):
    site = Site(space, "http://127.0.0.1", "key")
    as_annotator = {site.cookie("annotator"): ada.secret, site.cookie("researcher"): ada.secret}
    for page, cookies, refusal in [
        (researcher.page, {}, NEEDED["researcher"]),
        (researcher.page, as_annotator, NEEDED["researcher"]),
        (room.page, {}, NEEDED["researcher"]),
        (room.page, as_annotator, NEEDED["researcher"]),
        (annotator.page, {}, NEEDED["annotator"]),
    ]:
        answers = list(call_every_handler(page, site, cookies))
        assert answers and all(refusal in answer for answer in answers)
    space.change_settings(hide_profiles=True)
    assert all(
        "once you have finished" in answer
        for answer in call_every_handler(annotator.page, site, as_annotator)
    )


def test_hidden_profiles_do_not_leak_through_the_labelling_screen(site, ada):
    person = client(site, ada)
    assert "lean to" in person.get("/api/place").text
    site.space.change_settings(hide_profiles=True)
    assert "lean to" not in person.get("/api/place").text


def test_the_open_page_serves_no_file_takes_no_upload_and_names_nobody(site):
    stranger = client(site)
    assert (
        stranger.get(f"/gradio_api/file={site.space.study.folder}/study.duckdb").status_code == 404
    )
    assert stranger.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
    assert stranger.post("/api/join", json={"name": "x" * 2_000_000}).status_code == 413
    assert not [
        path
        for path in ("/", "/config", "/api/status", "/api/place")
        if "Ada Private" in stranger.get(path).text
    ]


def test_a_worker_id_is_recorded_but_opens_nobodys_labels(site):
    first, second = client(site), client(site)
    first.post("/api/join", json={"name": "W1", "worker_id": "W1"})
    assert "data-showing" in first.get("/api/place?worker_id=W1").text
    assert "Your name" in first.get("/api/place?worker_id=W2").text
    assert "Your name" in second.get("/api/place?worker_id=W1").text
    assert people.annotators(site.space.study)[-1].worker_id == "W1"
