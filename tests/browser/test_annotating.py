"""What people complain of in labelling tools, tried in the browser."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from annotation import importing
from annotation.labelling import people
from annotation.pages import voting
from annotation.workspace import Workspace
from fast_core.data import Message, Row
from fast_core.errors import StudioError
from storage import labels

pytestmark = pytest.mark.usefixtures("no_researcher")

HOSTILE = (
    '<img src="//example.invalid/x" onerror="window.ran=1"><script>window.ran=1</script> '
    "{{7*7}} ${7*7}"
)
TWO_KEYS_AT_ONCE = """
for (const key of "ab")
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }))
"""
A_AGAIN_ON_THE_NEXT_PAIR = """
new MutationObserver((_, observer) => {
  observer.disconnect();
  const press = new KeyboardEvent("keydown", { key: "a", bubbles: true });
  setTimeout(() => document.body.dispatchEvent(press), 150);
}).observe(document.querySelector("#screen"), { childList: true })
"""
ROOM_ABOVE_EACH_BUTTON = """
[...document.querySelectorAll(".response")].map((card) =>
  card.querySelector(".pick").getBoundingClientRect().top
  - card.querySelector(".rich").getBoundingClientRect().top)
"""


def stored(space):
    return [choice for (choice,) in space.study.rows("SELECT choice FROM labels ORDER BY id")]


def test_a_crowd_worker_finishes_by_keyboard_alone(space, serve, visit):
    space.study.change_settings(
        quota=3, consent="We keep your **labels**.", completion_code="DONE-42"
    )
    worker = visit(f"{serve(space).url}/?PROLIFIC_PID=abc123", scheme="dark")
    page = worker.page
    expect(page.get_by_label("Your name")).to_be_focused()
    worker.check_accessible()
    worker.check_narrow()
    assert "DONE-42" not in page.content()
    for key in ("Shift+Tab", "Space", "Tab"):
        page.keyboard.press(key)
    worker.press("Enter")
    worker.check_accessible()
    expect(page.get_by_role("tab", name="Your taste")).to_be_hidden()

    def tab_to(target):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", target):
                return
        pytest.fail(f"{target} cannot be reached by keyboard")

    tab_to("#comment")
    page.keyboard.type("a bit stiff")  # These letters are shortcuts too.
    page.keyboard.press("Enter")
    for key in "tsux":
        worker.press(key)
    worker.sees("#saved", "Saved")
    tab_to("#history")
    worker.press("Enter")
    worker.check_accessible()
    worker.check_narrow()
    tab_to(".history li:last-child button")
    worker.press("Enter")
    expect(page.locator("#comment")).to_have_value("a bit stiff")
    worker.check_narrow()
    for key in "ba":
        worker.press(key)
    worker.sees("#completion-code", "DONE-42")
    expect(page.get_by_role("tab", name="Your taste")).to_be_visible()
    worker.check_accessible()
    assert stored(space) == ["tie", "skip", "undone", "both_bad", "pick", "pick"]
    worker_ids = space.study.rows("SELECT worker_id FROM people WHERE role = 'annotator'")
    assert worker_ids == [("abc123",)]


def test_the_page_moves_on_only_once_the_label_is_saved(space, serve, visit, monkeypatch):
    site = serve(space)
    ada = visit(site.url).join("Ada")
    page = ada.page
    first = ada.texts()

    def refuse(*arguments, **keywords):
        raise StudioError("Not saved: the disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(labels, "add", refuse)
        ada.try_key("a")
        ada.sees("#saved", "Not saved: the disk is full")
    assert ada.texts() == first
    assert stored(space) == []

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/api/vote", lose_the_reply, times=1)
    ada.press("a")
    assert stored(space) == ["pick"]

    with monkeypatch.context() as patch:
        patch.setattr(voting, "MOST_WAITING", 0)
        ada.wait_until_ready()
        page.evaluate(TWO_KEYS_AT_ONCE)
        ada.sees("#saved", "Not saved yet: the app is busy")
        assert stored(space) == ["pick"]
    ada.sees("#count", "2 of")
    assert stored(space) == ["pick"] * 2

    third = ada.texts()
    other_tab = visit(site.url, context=page.context)
    other_tab.sees("#count", "2 of")
    assert other_tab.texts() == third
    other_tab.press("a")
    ada.press("b")
    ada.sees("#saved", "another tab")
    assert stored(space) == ["pick"] * 3


def test_a_double_press_a_second_tab_a_taken_name_and_a_late_comment(
    empty, serve, visit, monkeypatch
):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *arguments: None)
    importing.add_everyday(empty)
    people.join(empty.study, "Bo")
    url = serve(empty).url
    ada = visit(url)
    page = ada.page
    second_tab = visit(url, context=page.context)
    second_tab.page.get_by_label("Your name").fill("Ada again")
    page.get_by_label("Your name").fill("bo")
    ada.click("Start")
    ada.sees("#refusal", "already called bo")
    ada.join("Ada")
    second_tab.click("Start")
    second_tab.sees("#saved", "already joined as Ada.")
    second_tab.page.close()

    ada.wait_until_ready()
    page.evaluate(A_AGAIN_ON_THE_NEXT_PAIR)
    ada.press("a")
    ada.sees("#saved", "Saved: Pick A. A press came before the pair could be read")
    ada.check_narrow()
    ada.press("t")
    assert stored(empty) == ["pick", "tie"]

    def comment_on_the_first_pick(text):
        page.click(".history li:last-child button")
        page.locator("#earlier #comment").fill(text)
        ada.sees("#saved", "not saved yet")

    query = "SELECT choice, chosen_index, comment FROM current_labels ORDER BY presentation_id"
    ada.click("History")
    comment_on_the_first_pick("Too stiff")
    page.go_back()
    ada.sees(".history", "Your comment: Too stiff")
    comment_on_the_first_pick("Far too stiff")
    page.keyboard.press("Enter")
    ada.sees("#saved", "Comment saved")
    assert empty.study.rows(query) == [("pick", 0, "Far too stiff"), ("tie", None, "")]


def test_four_answers_one_pause_and_leaving_with_nothing_unsaved(space, serve, visit, label):
    space.study.change_settings(show="all")
    ada = visit(serve(space).link(label(space, "Ada", 12).secret))
    page = ada.page
    ada.sees("#goal", "12 of 12")
    ada.check_narrow()
    ada.click("Keep picking")
    cards = page.locator(".response").all()
    assert len(cards) == 4
    assert len({card.bounding_box()["y"] for card in cards}) == 1
    ada.check_accessible()
    ada.check_narrow()

    ada.press("u")
    ada.press("a")
    expect(page.locator("#pair")).to_be_visible()
    page.reload()
    expect(page.locator("#pair")).to_be_visible()

    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
    ada.click("Not you?")
    ada.sees("#screen", "Not Ada?")
    ada.check_narrow()
    ada.click("Start as somebody else")
    expect(page.get_by_label("Your name")).to_be_visible()
    assert dialogs == []


def test_a_click_made_while_the_app_restarts_is_not_lost(space, serve, visit, open_space):
    site = serve(space)
    ada = visit(site.url).join("Ada")
    ada.label(2)
    serve.stop()
    space.close()
    ada.try_key("t")
    ada.sees("#saved", "Not saved yet")
    assert ada.page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    space = open_space(space.study.folder)
    serve(space, port=urlsplit(site.url).port)
    ada.sees("#count", "3 of")
    assert stored(space) == ["pick", "pick", "tie"]

    phone = visit(ada.page.locator("#own-link .code").text_content(), "phone")
    phone.sees("#count", "3 of")
    assert phone.texts() == ada.texts()


def test_awkward_text_stays_text_and_the_buttons_stay_in_reach(empty, serve, visit, monkeypatch):
    monkeypatch.setattr(
        Workspace, "prepare_ahead", lambda *arguments: None
    )  # Labelling needs no model.
    long = (
        f"{HOSTILE}\n\n![x](https://example.invalid/y.png) costs $5 and $10, and \\(x^2\\)\n\n"
        + "```py\nx = 1\n```\n|a|b|\n|-|-|\n|`1|2`|3|\n\n"
        + "A long line.\n" * 300
    )
    prompt = (Message("user", "Hello"), Message("assistant", "Hi"), Message("user", HOSTILE))
    importing.add_rows(empty, [Row(prompt, (long, "مرحبا بالعالم"))])
    ada = visit(serve(empty).url, "phone").join("<b>Ada</b>")
    page = ada.page
    for text in (HOSTILE, "costs $5 and $10", "<b>Ada</b>"):
        assert text in page.inner_text("#screen")
    assert page.locator("#screen :is(img, script, a, b)").count() == 0
    assert page.evaluate("window.ran") is None
    expect(page.locator("#screen .katex")).to_be_visible()
    expect(page.locator(".rich p", has_text="مرحبا")).to_have_css("direction", "rtl")
    expect(page.locator(".prompt p").last).to_have_css("font-weight", "400")
    ada.check_narrow()
    for width in (390, 1280):
        for height in range(500, 800, 50):
            page.set_viewport_size({"width": width, "height": height})
            assert min(page.evaluate(ROOM_ABOVE_EACH_BUTTON)) > 20, (width, height)
    page.mouse.wheel(0, 2000)
    page.wait_for_function("scrollY > 1000")
    expect(page.locator("#pick-0")).to_be_in_viewport()
    assert "\\(x^2\\)" not in page.inner_text("#screen")
    ada.click("Plain text")
    assert "\\(x^2\\)" in page.inner_text("#screen")
    page.click("#labelling[aria-busy=false] #pick-0")
    expect(page.locator("#finished")).to_be_in_viewport()
    ada.press("u")
    empty.study.change_settings(completion_code="DONE-42")
    ada.press("s")
    ada.sees("#finished", "You have not finished")
    ada.check_narrow()
