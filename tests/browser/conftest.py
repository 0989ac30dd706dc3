"""A real browser. A script error, a handler's crash or a request to another host fails a test."""

import os
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from annotation.pages import server
from benchmarks.room import launch_browser
from run import find_chromium

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}
NARROWEST = {"width": 320, "height": 640}
LOCAL = ("http://127.0.0.1:", "http://localhost:", "data:", "blob:", "file:")
# The screen takes no vote while a request is under way, or before the pair could be read.
READY_FOR_A_KEY = "document.querySelector('#labelling[aria-busy=false]')"
# A bar that stays put can overflow, or cover another, without making the page any wider.
CUT_OR_OVERLAPPING = """
() => {
  const selector = "#labelling :is(button, .bars strong, .bars .muted), #places [role=tab]";
  const shown = [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
  const box = (one) => one.getBoundingClientRect();
  const overlap = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
    && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const rivals = [...document.querySelectorAll(".toolbar button")];
  const status = box(document.querySelector("#saved"));
  return shown.filter((one) => box(one).right > innerWidth || one.scrollWidth > one.clientWidth + 1
    || (one.matches(".vote-bar *") && overlap(box(one), status))
    || (rivals.includes(one) && rivals.some((two) => two != one && overlap(box(one), box(two))))
  ).map((one) => one.innerText);
}
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")  # While it lasts, no other event loop can run in this thread.
def browser():
    with sync_playwright() as playwright:
        installed = find_chromium() or Path(playwright.chromium.executable_path).exists()
        if not installed and not os.environ.get("CI"):
            pytest.skip("needs Chromium or Chrome on the PATH, or named by CHROMIUM")
        yield launch_browser(playwright)


class Visitor:
    def __init__(self, page):
        self.page = page

    def join(self, name):
        self.page.get_by_label("Your name").fill(name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#pair")).to_be_visible()
        return self

    def texts(self):
        texts = self.page.locator(".response .plain").all_text_contents()
        assert texts
        return texts

    def wait_until_ready(self):
        self.page.wait_for_function(READY_FOR_A_KEY)

    def try_key(self, key):
        self.wait_until_ready()
        self.page.keyboard.press(key)

    def press(self, key):
        """Press a key, and wait until the screen has been replaced."""
        self.wait_until_ready()
        self.page.locator("#screen > *").first.evaluate("old => old.id = 'old'")
        self.page.keyboard.press(key)
        self.page.wait_for_function("!document.querySelector('#old')")

    def label(self, count, taste=len):
        for _ in range(count):
            texts = self.texts()
            favourite = texts.index(max(texts, key=taste))
            self.press("abcd"[favourite])

    def tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()

    def click(self, name, exact=False):
        self.page.get_by_role("button", name=name, exact=exact).click()

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).click()
        self.page.get_by_role("option", name=option).first.click()

    def sees(self, selector, text, timeout=None):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=timeout)

    def check_accessible(self):
        # A button that is still fading in would be taken for a faint one.
        self.page.add_style_tag(content="* { transition: none !important; }")
        # Gradio's passing toasts nest one button in another, which no setting fixes.
        results = Axe().run(self.page, {"exclude": [".toast-wrap"]})
        serious = []
        for violation in results.response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                serious.append((violation["id"], violation["nodes"][0]["html"]))
        assert serious == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def check_narrow(self):
        """Check a picking screen on the narrowest phone."""
        size = self.page.viewport_size
        self.page.set_viewport_size(NARROWEST)
        self.page.wait_for_function("new Promise(requestAnimationFrame)")
        self.check_accessible()
        assert self.page.evaluate(CUT_OR_OVERLAPPING) == []
        self.page.set_viewport_size(size)


@pytest.fixture
def visit(browser, capsys):
    """visit(url) opens a page as a new visitor, or as an earlier one if given their context."""
    contexts = []
    faults = []

    def note_request(request):
        if not request.url.startswith(LOCAL):
            faults.append(request.url)

    def note_response(response):
        if response.status == 500:
            faults.append(response.url)

    def open_page(url, size="desktop", scheme="light", context=None):
        if context is None:
            context = browser.new_context(viewport=SIZES[size], color_scheme=scheme)
            contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", note_request)
        page.on("response", note_response)
        page.goto(url)
        return Visitor(page)

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
    # Gradio catches a handler's crash, and only prints it and shows a passing toast.
    assert "queueing.py" not in capsys.readouterr().err


@pytest.fixture
def no_researcher(monkeypatch):
    """Leave out the researcher's two pages, which take most of the app's start."""
    monkeypatch.setattr(server, "PAGES", {"": server.PAGES[""]})
