import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from annotation import Studio
from annotation.benchmark import running
from annotation.operations import demo
from storage import people

HOSTILE = "<i>Bo</i> {{x}}"


def researcher_link(site):
    return site.link(people.researcher(site.space.study).secret)


@pytest.fixture
def behind_proxy():
    """Gives the app a URL under /lab on a proxy that strips the prefix and serves nothing outside it."""
    target = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/lab/"):
                self.send_error(404)
                return
            upstream = http.client.HTTPConnection(urlsplit(target[0]).netloc)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            try:
                upstream.request(
                    self.command, self.path.removeprefix("/lab"), body, dict(self.headers)
                )
                reply = upstream.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                while chunk := reply.read1():
                    self.wfile.write(chunk)
            except (OSError, http.client.HTTPException):
                pass  # Either end may hang up as the test finishes.
            finally:
                upstream.close()

        do_POST = do_GET

    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield lambda local: target.append(local) or f"http://127.0.0.1:{proxy.server_port}/lab"
        proxy.shutdown()


@pytest.mark.parametrize(("size", "prefixed"), [("desktop", True), ("phone", False)])
def test_two_annotators_at_once_and_a_researcher(space, serve, visit, behind_proxy, size, prefixed):
    site = serve(space, behind_proxy if prefixed else None)
    boss = visit(researcher_link(site), size)
    ada, bo = visit(f"{site.url}/").join("Ada"), visit(f"{site.url}/", "phone").join(HOSTILE)
    for _ in range(10):
        ada.label(1)
        bo.label(1, lambda text: -len(text))
    boss.sees("#overview .stat:nth-child(3)", "20")
    boss.sees("#overview", HOSTILE)
    boss.check_accessible()
    ada.tab("Profile")
    ada.sees("#weights", "Length")

    boss.choose("Person to manage", "Ada")
    boss.click("Issue a new link")
    boss.sees("#outcome", "no longer works")
    ada.page.reload()
    expect(ada.page.get_by_label("Your name")).to_be_visible()
    ada.page.goto(boss.page.inner_text("#outcome .code"))
    ada.sees("#count", "10 of")

    boss.tab("Everyone")
    boss.sees("#side-by-side", HOSTILE)
    for chart in ("#heat-map", "#disagreement"):
        boss.sees(chart, "Length")
    boss.sees("#taste-map", "Ada")
    boss.tab("Person")
    boss.choose("Person", HOSTILE)
    boss.sees("#person", "very brief")
    boss.sees("#evidence", "picks support it")
    boss.sees("#waterfall", "Total")
    boss.sees("#learning-curve", "the longer one wins")
    boss.choose("Saved profile", "10 labels")
    boss.sees("#saved-weights", "Length")
    boss.check_accessible()

    boss.tab("Data")
    with boss.page.expect_download() as download:
        boss.page.get_by_role("link", name="labels as jsonl").click()
    assert len(download.value.path().read_text().splitlines()) == 20

    boss.tab("Overview")
    boss.choose("Person to manage", HOSTILE)
    boss.click("Erase for good")
    boss.page.get_by_label("Type their name").fill(HOSTILE)
    boss.click("Erase this person")
    boss.sees("#outcome", "backups and exports still hold")
    expect(boss.page.locator("#overview tbody tr")).to_have_count(1)


def test_a_researcher_edits_features_corrects_an_upload_and_closes_the_study(
    space, serve, visit, tmp_path
):
    site = serve(space)
    boss = visit(researcher_link(site))
    page = boss.page
    boss.tab("Features")
    boss.sees("#correlations", "Lists")
    boss.click("Rename, edit or drop it")
    page.locator("#edit-feature").get_by_label("Name").fill("<u>Size</u>")
    boss.click("Save changes")
    boss.sees("#correlations", "<u>Size</u>")
    boss.click("Add a feature in plain words")
    for field, words in (
        ("Name", "Food"),
        ("Low end", "not about food"),
        ("High end", "about cooking"),
    ):
        page.locator("#add-feature").get_by_label(field).fill(words)
    boss.click("Add feature")
    boss.sees("#features", "from descriptions only", 120_000)
    boss.check_accessible()

    file = tmp_path / "pilot.csv"
    file.write_text(
        "annotator;Asked of them;response_a;response_b;label\nZoë;Tea?;Yes, gladly.;No.;0\n",
        "cp1252",
    )
    boss.tab("Data")
    page.locator("input[type=file]").set_input_files(file)
    boss.sees("#preview", "pilot.csv")
    boss.choose("prompt", "Asked of them")
    page.get_by_label("What the labels mean").fill("0=a, 1=b")
    boss.sees("#preview", "response 1")
    page.get_by_role("button", name="Import", exact=True).click()
    boss.sees("#preview", "1 labels")
    ada = visit(site.url).join("Ada")
    ada.sees("#pair", "Tea?")

    boss.tab("Settings")
    expect(page.get_by_label("The study is open")).to_be_checked()
    page.get_by_label("The study is open").uncheck()
    boss.click("Save settings")
    expect(page.get_by_text("Settings saved.")).to_be_visible()
    ada.page.keyboard.press("a")
    ada.sees("#saved", "Not saved")
    ada.sees("#screen", "This study is closed")


def test_the_projector_follows_the_room(space, serve, visit):
    demo.prepare(space.work())
    site = serve(space, demo=True)
    stage = visit(researcher_link(site) + "?room=1", scheme="dark")
    stage.sees("#taste-map", "Simulated 1")
    expect(stage.page.locator(".qr svg")).to_be_visible()
    guest = visit(site.url, "phone").join("Rude name")
    guest.label(5)
    stage.sees("#room .card:first-child", "Rude name 5 clicks")
    stage.sees("#taste-map", "Rude name")

    stage.click("Presenter")
    stage.choose("Guest", "Rude name")
    stage.click("Hide or show their name")
    stage.sees("#taste-map", "Guest")
    assert "Rude name" not in stage.page.inner_text("body")
    stage.click("Start a fresh room")
    stage.sees("#room", "0 people have joined")
    guest.page.reload()
    expect(guest.page.get_by_label("Your name")).to_be_visible()


def test_the_report_is_one_file_with_no_secret(space, label, visit, tmp_path):
    person = label(space, "</script><b>Ada", 20)
    label(space, "Bo", 20, lambda text: -len(text))
    space.close()
    with Studio(space.study.folder) as studio:
        studio.report(tmp_path / "report.html")
    reader = visit((tmp_path / "report.html").as_uri())
    expect(reader.page.locator(".js-plotly-plot")).to_have_count(4)
    for words in ("</script><b>Ada", "all-MiniLM-L6-v2", "seed", "the longer one wins"):
        reader.sees("main", words)
    assert person.secret not in (tmp_path / "report.html").read_text()


def test_the_benchmark_tab_says_how_to_run_one_and_then_shows_it(space, serve, visit, label):
    label(space, "<b>Ada</b>", 40)
    site = serve(space)
    researcher = visit(researcher_link(site))
    researcher.tab("Benchmark")
    researcher.sees("body", "has not been benchmarked yet")
    running.run(space.work(), running.Request("quick", ("farm", "longer"), (4, 8), 2, (), None, {}))
    researcher.tab("Overview")
    researcher.tab("Benchmark")
    researcher.sees("#benchmark-tables", "FaRM (ours)")
    researcher.sees("#benchmark-1", "labels used")
    researcher.check_accessible()
