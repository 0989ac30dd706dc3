"""The researcher's page and the report."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from annotation import Studio
from annotation.workspace import Workspace
from storage import people
from storage.people import researcher

HOSTILE = "<i>Bo</i> {{x}}"
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; %s }
}
"""


def researcher_link(site):
    return site.link(researcher(site.study).secret)


@pytest.fixture
def proxy(tmp_path):
    """proxy(local_url) starts nginx as docs/deploying.md sets it up, and gives the outside URL."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("needs nginx")
    manual = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8")
    [location] = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)

    with ExitStack() as running:

        def start(local_url):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            settings = NGINX % (port, location.replace("http://127.0.0.1:7860", local_url))
            (tmp_path / "nginx.conf").write_text(settings)
            command = [program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
            running.callback(running.enter_context(subprocess.Popen(command)).terminate)
            return f"http://127.0.0.1:{port}/pilot"

        yield start


def brevity(text):
    return -len(text)


def check_overview(boss):
    boss.sees("#overview .stat:nth-child(3)", re.compile(r"(?<!\d)20(?!\d)"))
    boss.sees("#overview", HOSTILE)
    boss.check_accessible()


def reissue_link(boss, name):
    boss.choose("Person to manage", name)
    boss.click("Issue a new link")
    boss.click("Yes, do it")
    boss.sees("#outcome", "no longer works")
    return boss.page.inner_text("#outcome .code")


def check_the_other_tabs(boss):
    """Go through the charts of Ada and Bo, download their labels, and erase Bo."""
    boss.tab("Everyone")
    boss.sees("#side-by-side", HOSTILE)
    boss.sees("#heat-map", "Length")
    expect(boss.page.get_by_text("It takes three people at least.")).to_be_visible()
    boss.sees("#taste-map", "Ada")
    boss.tab("Person")
    boss.choose("Person", HOSTILE)
    boss.sees("#person", "very brief")
    boss.sees("#evidence", "For it: 10 picks")
    boss.sees("#waterfall", "Total")
    boss.sees("#person-weights", "Length")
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
    expect(boss.page.locator("#outcome")).not_to_contain_text("/enter/")  # That was Ada's.
    boss.click("Erase for good")
    boss.page.get_by_label("Type their name").fill(HOSTILE)
    expect(boss.page.get_by_label("Person to manage")).to_have_value(HOSTILE)
    boss.click("Erase this person")
    boss.sees("#outcome", "backups and exports still hold")
    expect(boss.page.locator("#overview tbody tr")).to_have_count(1)


def test_two_annotators_at_once_and_a_researcher_behind_a_proxy(space, serve, visit, proxy):
    site = serve(space, proxy, demo=True)  # Whose reveal calls no model.
    boss = visit(researcher_link(site), "phone")
    ada = visit(f"{site.url}/").join("Ada")
    bo = visit(f"{site.url}/", "phone").join(HOSTILE)
    for _ in range(10):
        ada.label(1)
        bo.label(1, brevity)
    bo.page.close()
    check_overview(boss)
    ada.tab("Your taste")
    ada.sees("#sentence", "long and thorough")
    expect(ada.page.locator("#no-streams")).to_be_hidden()

    new_link = reissue_link(boss, "Ada")
    ada.page.reload()
    expect(ada.page.get_by_label("Your name")).to_be_visible()
    ada.page.goto(new_link)
    ada.sees("#count", "10 of")
    ada.page.close()
    check_the_other_tabs(boss)


def test_a_researcher_corrects_an_upload_and_closes_the_study(
    empty, serve, visit, tmp_path, monkeypatch
):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *arguments: None)
    site = serve(empty)
    boss = visit(researcher_link(site))
    page = boss.page
    file = tmp_path / "pilot.csv"
    header = "annotator;Asked of them;response_a;response_b;label"
    file.write_text(f"{header}\nZoë;Tea?;Yes, gladly.;No.;0\n", "cp1252")
    boss.tab("Data")
    page.locator("input[type=file]").set_input_files(file)
    boss.sees("#preview", "pilot.csv")
    expect(page.locator("#preview")).not_to_contain_text("--column")
    page.get_by_label("Clear").click()
    expect(page.locator("#preview")).not_to_contain_text("pilot.csv")
    page.locator("input[type=file]").set_input_files(file)
    boss.sees("#preview", "pilot.csv")
    boss.choose("prompt", "Asked of them")
    page.get_by_label("What the labels mean").fill("0=a, 1=b")
    boss.sees("#preview", "response 1")
    boss.check_accessible()
    page.get_by_role("button", name="Import", exact=True).dblclick(delay=60)
    boss.sees("#preview", "1 person and 1 label")
    ada = visit(site.url).join("Ada")
    ada.sees("#pair", "Tea?")

    boss.tab("Settings")
    expect(page.get_by_label("The study is open")).to_be_checked()
    page.get_by_label("The study is open").uncheck()
    boss.click("Save settings")
    expect(page.get_by_text("Settings saved.")).to_be_visible()
    ada.sees("#screen", "This study is closed")


def test_settings_keep_what_is_typed_and_undo_no_later_change(empty, serve, visit, monkeypatch):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *arguments: None)
    site = serve(empty)
    for refused in ("research/", "enter/guess"):
        visit(f"{site.url}/{refused}", "phone").check_accessible()
    boss = visit(researcher_link(site))
    page = boss.page
    page.set_viewport_size({"width": 320, "height": 640})  # Where every tab must still be in sight.
    boss.tab("Settings")
    expect(page.get_by_label("The study is open")).to_be_checked()
    page.get_by_label("Consent text").fill("Half a sent")
    boss.tab("Overview")
    empty.study.change_settings(title="From another page")
    boss.tab("Settings")
    expect(page.get_by_label("Title")).to_have_value("From another page")
    expect(page.get_by_label("Consent text")).to_have_value("Half a sent")

    empty.study.change_settings(open=False)
    page.get_by_label("Completion address").fill("javascript:go()")
    boss.click("Save settings")
    expect(page.get_by_text("Write the completion address in full")).to_be_visible()
    page.get_by_label("Completion address").fill("")
    page.get_by_label("Labels per person").fill("2.5")
    boss.click("Save settings")
    expect(page.get_by_text("“Labels per person”: it needs a whole number.")).to_be_visible()
    assert (empty.study.settings.quota, empty.study.settings.consent) == (0, "")
    boss.check_accessible()
    page.get_by_label("Labels per person").fill("3")
    boss.click("Save settings")
    expect(page.get_by_label("The study is open")).not_to_be_checked()
    assert (empty.study.settings.open, empty.study.settings.consent) == (False, "Half a sent")
    assert empty.study.settings.quota == 3


# In the very frame in which the box appears, as a slow browser lets a person do.
TYPE_AS_THE_FOLD_OPENS = """(text) => new Promise((done) => {
  const holding = (tag, words) =>
    [...document.querySelectorAll(tag)].find((one) => one.textContent.includes(words));
  const watcher = new MutationObserver(() => {
    const box = holding("label", "Encoding")?.querySelector("input, textarea");
    if (!box) return;
    watcher.disconnect();
    box.value = text;
    done(box.dispatchEvent(new Event("input", { bubbles: true })));
  });
  watcher.observe(document.body, { childList: true, subtree: true });
  holding("button", "Correct how it is read").click();
})"""


def test_an_upload_names_its_encoding_and_a_typed_one_overrides_it(
    empty, serve, visit, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        Workspace, "prepare_ahead", lambda *arguments: None
    )  # Importing needs no model.
    file = tmp_path / "prices.csv"
    file.write_text(
        "prompt,response_a,response_b,£\nHow much is the café’s tea?,It’s £3 for ½ a pot.,No.,x\n",
        "cp1252",
    )
    boss = visit(researcher_link(serve(empty)))
    boss.tab("Data")
    boss.page.locator("input[type=file]").set_input_files(file)
    boss.sees("#preview", "It’s £3 for ½ a pot.")
    boss.sees("#preview", "Windows-1252")

    boss.page.evaluate(TYPE_AS_THE_FOLD_OPENS, "klingon")
    encoding = boss.page.get_by_label("Encoding")
    boss.sees("#preview", "klingon")
    expect(boss.page.get_by_role("button", name="Import", exact=True)).to_be_disabled()
    encoding.fill("cp1250")
    boss.sees("#preview", "It’s Ł3 for ˝ a pot.")
    boss.sees("#preview", "Windows-1250")
    boss.choose("comment", "Ł")  # The columns' names follow the encoding.
    boss.sees("#preview", "comment ← Ł")
    for typed, seen in (("cp125", "cp125"), ("cp1252", "comment ← £"), ("cp1250", "comment ← Ł")):
        encoding.fill(typed)
        boss.sees("#preview", seen)
    boss.click("Import", exact=True)
    boss.sees("#preview", "The file's encoding was read as Windows-1250")
    assert empty.study.questionnaire.responses[0].text == "It’s Ł3 for ˝ a pot."


def test_a_researcher_edits_a_question_and_undoes_an_import_while_somebody_labels(
    empty, serve, visit, tmp_path, monkeypatch
):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *arguments: None)
    file = tmp_path / "<b>week 1.csv"
    file.write_text(
        "id,judge,prompt,response_a,response_b,model_a,model_b,winner\n"
        "q1,Bo,Teaa?,Yes.,No.,large,small,small\n"
        "q2,Bo,Milk?,Some.,None.,small,large,small\n"
    )
    site = serve(empty)
    boss = visit(researcher_link(site))
    page = boss.page
    boss.tab("Data")
    stray = tmp_path / "stray.csv"
    stray.write_text("judge,prompt,a,b,choice\nCy,Why?,So.,Because.,a\n")
    page.locator("input[type=file]").set_input_files([file, stray])
    boss.sees("#preview", "3 labels by 2 people")
    page.get_by_label("Remove this file").last.click()
    boss.sees("#preview", "2 labels by 1 person")
    boss.click("Import", exact=True)
    boss.sees("#imports", "week 1.csv")

    page.get_by_label("Find a question").fill("q1")
    expect(page.get_by_label("Wording")).to_have_value("Teaa?")
    page.get_by_label("Wording").fill("Tea?")
    boss.click("Save the wording")
    expect(page.get_by_label("Question", exact=True)).to_have_value("Tea?")
    page.get_by_label("Find a question").fill("milk")
    expect(page.get_by_label("Wording")).to_have_value("Milk?")
    boss.click("Retire this question")
    boss.sees("#editing", "is retired.")

    ada = visit(site.url).join("Ada")
    ada.sees("#pair", "Tea?")
    ada.press("a")
    boss.tab("Overview")
    boss.choose("Person to manage", "Bo")
    boss.click("Issue a new link")
    boss.sees("#question", "Bo")
    boss.tab("Data")
    boss.choose("Import to undo", "week 1.csv")
    boss.sees("#undoing", "removes 2 labels, 1 person, 2 questions ")
    boss.sees("#undoing", "Labels given in the app on those responses (1) no longer count.")
    boss.check_accessible()
    boss.click("Undo this import")
    boss.sees("#undoing", "Removed 2 labels")
    assert empty.study.rows("SELECT count(*) FROM current_labels") == [(1,)]
    boss.sees("#editing", "No question has")
    expect(page.locator("#preview")).not_to_contain_text("Added")
    boss.tab("Overview")
    expect(page.locator("#overview .stat").nth(1)).to_have_text("1person")
    expect(page.get_by_label("Person to manage")).to_have_value("")
    expect(page.locator("#question")).to_be_hidden()


def test_the_report_is_one_file_with_no_secret(space, label, visit, tmp_path):
    person = label(space, "</script><b>Ada", 20)
    label(space, "Bo", 20, brevity)
    researcher = people.researcher(space.study)
    space.close()
    report = tmp_path / "report.html"
    with Studio(space.study.folder) as studio:
        studio.report(report)
    reader = visit(report.as_uri())
    expect(reader.page.locator(".js-plotly-plot")).to_have_count(3)
    for words in ("</script><b>Ada", "all-MiniLM-L6-v2", "Seed", "the longer one wins"):
        reader.sees("main", words)
    for secret in (person.secret, researcher.secret):
        assert secret not in report.read_text("utf-8")


def test_the_benchmark_tab_says_how_to_run_one_and_then_shows_it(space, serve, visit, label):
    label(space, "<b>Ada</b>", 40)
    site = serve(space)
    researcher = visit(researcher_link(site))
    researcher.tab("Benchmark")
    researcher.sees("body", "has not been benchmarked yet")
    Studio.within(space).benchmark(
        preset="quick", methods=("farm", "longer"), labels=(4, 8), splits=2
    )
    researcher.tab("Overview")
    researcher.tab("Benchmark")
    researcher.sees("#benchmark-tables", "FaRM (ours)")
    researcher.sees("#benchmark-1", "labels used")
    researcher.sees("body", "1 person; head to head")
    researcher.check_accessible()
