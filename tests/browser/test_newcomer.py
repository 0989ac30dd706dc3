"""A newcomer's whole path."""

import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from annotation import importing
from fast_core.models.downloading import TRIAL
from fast_core.tuning.presets import PRESETS
from storage import profiles

pytestmark = pytest.mark.usefixtures("no_researcher")

MODEL_TIME = 240_000
JARGON = re.compile(r"held-out|bayesian|nats|float32|bfloat16|SmolLM|MiniLM", re.IGNORECASE)
ANSWER_IS_LONGER = """
size => document.querySelector("#adjusted .current .rich")?.innerText.length > size
"""
CUT_TABS = """() => [...document.querySelectorAll("[role=tab]")]
  .filter((tab) => tab.scrollWidth > tab.clientWidth).map((tab) => tab.textContent)"""
# Scrolls a slider's label under the pinned answer, and tells which of the two is drawn on top.
ANSWER_COVERS_A_LABEL = """() => {
  const label = document.querySelector("#adjusting .head label span");
  scrollBy(0, label.getBoundingClientRect().top - 20);
  const box = label.getBoundingClientRect();
  return adjusted.contains(document.elementFromPoint(box.left + 5, box.top + 5));
}"""


def brevity(text):
    return -len(text)


def check_for_a_lay_reader(visitor):
    assert not JARGON.search(visitor.page.inner_text("body"))
    visitor.check_accessible()


def test_from_an_empty_study_to_a_personal_answer_in_twelve_clicks_and_one_more(
    empty, serve, visit, monkeypatch
):
    empty.options = replace(empty.options, model=TRIAL.name)  # In llama.cpp, as the default is.
    importing.add_everyday(empty)  # As `serve` does.
    ada = visit(serve(empty).url, "phone").join("Ada")
    page = ada.page
    for done in range(12):
        ada.sees("#count", f"{done} of 12")
        texts = ada.texts()
        page.click(f"#labelling[aria-busy=false] #pick-{texts.index(min(texts, key=len))}")
    ada.sees("#goal", "12 of 12")
    page.keyboard.press("a")  # The next pair is not on screen, so this is no vote.
    ada.click("Show me my answer")

    ada.sees("#sentence", "very brief", MODEL_TIME)
    expect(page.locator('#reveal [aria-busy="true"]')).to_be_visible(timeout=MODEL_TIME)
    ada.sees("#reveal .reasons", "very brief", MODEL_TIME)
    base, personal = page.locator("#reveal .card .rich").all_inner_texts()
    assert personal
    assert personal != base
    expect(page.locator("#reveal .current")).to_be_in_viewport()
    check_for_a_lay_reader(ada)
    page.locator("#reveal summary").click()
    expect(page.locator("#reveal").get_by_text(f"{TRIAL.name} on").first).to_be_visible()
    assert empty.study.value("SELECT count(*) FROM labels") == 12

    ada.click("Sharpen it")
    ada.label(1, brevity)
    ada.sees("#count", "13 of 24")
    ada.sees("#forming .clear", "very brief")
    check_for_a_lay_reader(ada)
    page.go_back()
    expect(page.locator("#sentence")).to_be_visible()


def test_the_ways_on_from_the_reveal(space, serve, visit, label):
    site = serve(space, demo=True)
    person = label(space, "Ada", 14, brevity)
    ada = visit(site.link(person.secret), "phone", "dark")
    page = ada.page
    ada.click("See it in an answer")
    ada.click("Details of your profile")
    ada.sees("#profile", re.compile(r"of 14\s*choices forecast"))
    ada.sees("#weights", "Length")
    expect(page.get_by_text("Highest: long and thorough")).to_be_visible()
    ada.check_accessible()

    ada.click("Not quite you?")
    answer = page.locator("#adjusted .current .rich")
    short = answer.inner_text()
    page.get_by_role("slider", name="Length").first.press("End")
    page.wait_for_function(ANSWER_IS_LONGER, arg=len(short))
    check_for_a_lay_reader(ada)
    page.get_by_role("slider").last.scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 200
    expect(answer).to_be_in_viewport(ratio=0.5)
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate(ANSWER_COVERS_A_LABEL)
    assert page.evaluate(CUT_TABS) == []

    box = page.get_by_role("spinbutton", name="Length").first
    box.fill("-7")
    expect(box).to_have_value("-3")
    assert list(profiles.corrections(space.study, person.id).values()) == [-3]
    box.fill("")
    box.blur()
    expect(page.locator("#adjusted .reasons")).to_have_count(0)
    expect(box).to_have_value("0")
    assert list(profiles.corrections(space.study, person.id).values()) == [0]
    ada.click("Back to what was learned")
    expect(answer).to_have_text(short, use_inner_text=True)

    ada.tab("Blind test")
    ada.sees("#win-rate", "Round 1")
    check_for_a_lay_reader(ada)
    for following in range(2, 6):
        assert "Your way" not in page.inner_text("#trial-choices")
        ada.click("A tie")
        ada.sees("#win-rate", re.compile(f"Round {following}|won by"))
        assert page.evaluate("document.activeElement.tagName") != "BUTTON"  # Or Space would vote.
        if "won by" in page.inner_text("#win-rate"):
            break
    ada.sees("#trial", "last question")
    ada.sees("#win-rate", "50%")

    ada.tab("Take it")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ada.click("Copy")
    ada.sees("#portable-prompt", "Copied.")
    assert "every answer very brief" in page.evaluate("navigator.clipboard.readText()")
    page.keyboard.press("a")  # Keys label nothing while another place is in front.
    assert space.study.value("SELECT count(*) FROM labels") == 14


def test_training_goes_on_without_the_page_and_then_answers_a_typed_question(
    space, serve, visit, label, toy, monkeypatch
):
    space.options = replace(space.options, model=toy)
    monkeypatch.setitem(
        PRESETS, "quick", replace(PRESETS["quick"], epochs=5_000)
    )  # Until cancelled.
    site = serve(space)
    ada = visit(site.link(label(space, "Ada", 14, brevity).secret))
    ada.tab("Your model")
    ada.tab("Take it")
    ada.page.click("#tune")
    ada.sees("#tuning", "Round 1 of 2", MODEL_TIME)
    ada.sees("#time-left", "You may close this page")
    ada.click("Cancel")
    ada.sees("#tuning", "Cancelled")
    PRESETS["quick"] = replace(PRESETS["quick"], epochs=5)
    ada.page.click("#tune")
    expect(ada.page.locator("#tuning")).not_to_contain_text("Cancelled")
    ada.page.close()
    while space.jobs.active(space.study.person_named("Ada").id):
        time.sleep(0.2)

    ada = visit(site.url, context=ada.page.context)
    ada.tab("Your model")
    ada.tab("Take it")
    ada.sees("#tuning", "Your adapter is ready")
    check_for_a_lay_reader(ada)
    ada.click("Details of the training")
    ada.sees("#reward", "mean reward")

    ada.tab("Ask")
    ada.page.get_by_label("Your question").fill("How do I make tea?")
    ada.click("Details: other routes")
    ada.page.get_by_label("My adapter").check()  # So short a run may not be the best.
    ada.click("Answer it both ways")
    ada.sees("#differences", "yours has less", MODEL_TIME)
    ada.sees("#answers", "Tuned adapter, no hint")
    ada.check_accessible()
