"""Ways in: from a crowd platform and back, inside another site's frame, and through a tunnel."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from annotation import importing, users
from annotation.workspace import Workspace
from fast_core.data import Row, ask
from storage.people import consent_records


class Platform(ThreadingHTTPServer):
    """Another site. Every page of it is `page`, and it notes what it was asked for."""

    page = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), PlatformPage)
        self.url = f"http://localhost:{self.server_port}"  # To a browser, not the app's site.
        self.visits = []


class PlatformPage(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.visits.append(self.path)
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(self.server.page.encode())


@pytest.fixture
def platform():
    with Platform() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def site(empty, serve, no_researcher, monkeypatch):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *_: None)  # Labelling needs no model.
    importing.add_everyday(empty)
    return serve(empty)


def test_a_worker_is_handed_over_changes_device_and_is_handed_back(empty, site, visit, platform):
    study = empty.study
    study.change_settings(
        quota=2,
        check_every=0,
        consent="We keep your labels.",
        completion_code="DONE-42",
        completion_url=f"{platform.url}/complete?cc=DONE-42&who={{worker}}",
    )
    platform.page = f'<a href="{site.url}/?PROLIFIC_PID=w%261%20&STUDY_ID=s">Open the study</a>'
    worker = visit(platform.url)
    page = worker.page
    page.get_by_role("link").click()

    page.get_by_label("I have read this").check()
    study.change_settings(consent="We publish your labels.")
    page.get_by_label("Your name").press("Enter")
    worker.sees("#screen", "We publish your labels.")
    expect(page.get_by_label("I have read this")).not_to_be_checked()

    def lose_the_reply(route):
        route.fetch()
        page.context.clear_cookies()
        route.abort()

    study.change_settings(resume_workers=False)  # So that the id is not what saves them.
    page.route("**/api/join", lose_the_reply, times=1)
    page.get_by_label("I have read this").check()
    worker.click("Start")
    worker.sees("#count", "0 of 2")
    expect(page.locator("#forming")).to_have_count(0)
    worker.label(1)
    own_link = page.locator("#own-link .code").text_content()

    study.change_settings(resume_workers=True)
    page.context.clear_cookies()
    page.goto(f"{site.url}/?PROLIFIC_PID=w%261")
    worker.sees("#screen", "Welcome back")
    worker.check_narrow()
    worker.click("Carry on")
    worker.sees("#count", "1 of 2")
    assert "DONE-42" not in page.content()
    worker.label(1)
    worker.sees("#completion-code", "DONE-42")
    expect(page.locator("#undo, #history, #own-link")).to_have_count(0)
    [consent] = consent_records(study)
    assert (consent["annotator"], consent["consent"]) == ("w&1", "We publish your labels.")

    page.goto(own_link)
    worker.sees("#count", "2 of 2")
    study.change_settings(consent="We sell your labels.")
    worker.press("u")
    worker.sees("#screen", "We sell your labels.")
    worker.sees("#completion-code", "DONE-42")
    worker.check_narrow()
    page.get_by_label("I have read this").check()
    worker.click("Continue")
    expect(page.locator("#undo")).to_be_enabled()

    page.get_by_role("link", name="Go back to the platform").click()
    page.wait_for_url("**/complete*")
    assert "/complete?cc=DONE-42&who=w%261" in platform.visits


def test_a_platform_gets_back_its_worker_only_once_their_work_is_stored(
    empty, site, visit, platform
):
    importing.add_rows(empty, [Row(ask(f"Question {n}?"), ("Yes.", "No.")) for n in range(2)])
    empty.study.change_settings(
        quota=2,
        check_every=0,
        code_percent=100,
        consent="We keep your labels.",
        completion_url=f"{platform.url}/submit?code=PAID&worker={{worker}}",
    )
    task = f"{site.url}/?assignmentId=3X&hitId=7Y&workerId=A1B2"
    platform.page = f'<iframe src="{task}" width="900" height="700"></iframe>'
    page = visit(platform.url).page
    frame = page.frame_locator("iframe")
    frame.get_by_label("I have read this").check()
    frame.get_by_role("button", name="Start").click()
    for _ in range(2):
        frame.locator("#labelling[aria-busy=false] #skip").click()

    for done, needed in enumerate(["2 more answers", "1 more answer "]):
        expect(frame.locator("#finished")).to_contain_text(needed)
        expect(frame.locator("#finished h2")).to_have_text("You have not finished")
        expect(frame.locator("#count")).to_have_text(f"{done} of 2")
        assert "PAID" not in frame.locator("#screen").inner_html()
        frame.get_by_role("button", name="Answer one that you skipped").click()
        frame.locator("#labelling[aria-busy=false] #pick-0").click()
    platform.page = "Submitted"
    frame.get_by_role("link", name="Go back to the platform").click()

    expect(page.locator("body")).to_have_text("Submitted")  # The whole page, and not its frame.
    [submitted] = [parse_qs(urlsplit(path).query) for path in platform.visits if "submit" in path]
    assert submitted == {"code": ["PAID"], "worker": ["A1B2"]}
    query = "SELECT worker_id, choice FROM current_labels JOIN people ON people.id = person_id"
    assert empty.study.rows(query) == [("A1B2", "pick")] * 2


def test_the_embedded_picker_is_accessible_from_consent_to_thanks(empty, site, visit):
    empty.study.change_settings(consent="We keep your labels.")
    person, _ = users.find_or_create(empty.study, "u1")
    token = users.Link(person, int(time.time()) + 3_600, 1).token(empty.study)
    user = visit(f"{site.url}/embed/{token}", scheme="dark")
    user.page.get_by_label("I have read this").check()
    user.check_narrow()
    user.click("Continue")
    user.sees("#count", "0 of 1")
    user.check_accessible()
    user.check_narrow()
    user.label(1)
    user.sees("#finished", "Your 1 answer is saved.")
    user.check_narrow()


def test_a_frame_in_another_site_keeps_its_person_or_says_that_it_cannot(site, visit, platform):
    platform.page = f'<iframe src="{site.url}/" width="900" height="700"></iframe>'
    page = visit(platform.url).page
    frame = page.frame_locator("iframe")
    frame.get_by_label("Your name").fill("Ada")
    frame.get_by_role("button", name="Start").click()
    frame.locator("#labelling[aria-busy=false] #pick-0").click()
    expect(frame.locator("#count")).to_have_text("1 of 12")
    frame.get_by_role("tab", name="Your taste").click()
    expect(frame.locator("#sentence")).to_contain_text("not ready yet")  # Gradio knows her too.
    frame.get_by_role("tab", name="Pick").click()
    frame.get_by_role("button", name="Not you?").click()
    frame.get_by_role("button", name="Start as somebody else").click()

    def refuse_the_cookie(route):
        reply = route.fetch()
        page.context.clear_cookies()
        route.fulfill(json=reply.json())

    page.route("**/api/join", refuse_the_cookie)
    frame.get_by_label("Your name").fill("Bo")
    frame.get_by_role("button", name="Start").click()
    own_tab = frame.get_by_role("link", name="Carry on in a tab of its own")
    expect(own_tab).to_be_visible()
    bo = site.study.person_named("Bo")
    expect(own_tab).to_have_attribute("href", site.link(bo.secret))


def test_a_tunnel_that_holds_back_event_streams_is_named_and_picking_works(site, visit):
    ada = visit("data:,")
    page = ada.page
    page.clock.install()
    page.route(
        "**/{api/stream-check,gradio_api/queue/data*,gradio_api/heartbeat/*}", lambda _: None
    )
    page.goto(site.url)
    ada.join("Ada").label(2)
    page.clock.fast_forward(10_000)
    expect(page.locator("#no-streams")).to_be_visible()
    ada.sees("#count", "2 of 12")
