"""A real browser. Any script error, or any request to another host, fails the test."""

import os
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from benchmarks.browser import launch
from run import find_chromium

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        if not (
            find_chromium()
            or Path(playwright.chromium.executable_path).exists()
            or os.environ.get("CI")
        ):
            pytest.skip("needs Chromium or Chrome on the PATH, or named by CHROMIUM")
        yield launch(playwright)


class Visitor:
    def __init__(self, page):
        self.page = page

    def join(self, name):
        self.page.get_by_label("Your name").fill(name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#pair")).to_be_visible()
        return self

    def texts(self):
        return self.page.locator(".response .plain").all_text_contents()

    def press(self, key):
        """Press a key, and wait until the screen has been replaced."""
        self.page.locator("#screen > *").first.evaluate("old => old.id = 'old'")
        self.page.keyboard.press(key)
        expect(self.page.locator("#old")).to_have_count(0)

    def label(self, count, taste=len):
        for _ in range(count):
            texts = self.texts()
            self.press("abcd"[texts.index(max(texts, key=taste))])

    def tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()

    def click(self, name):
        self.page.get_by_role("button", name=name).click()

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).click()
        self.page.get_by_role("option", name=option).first.click()

    def sees(self, selector, text, timeout=None):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=timeout)

    def check_accessible(self):
        """Gradio's passing toasts nest one button in another, which no setting mends."""
        found = Axe().run(self.page, {"exclude": [".toast-wrap"]}).response["violations"]
        serious = [
            (v["id"], v["nodes"][0]["html"])
            for v in found
            if v["impact"] in ("serious", "critical")
        ]
        assert serious == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def visit(browser):
    contexts, faults = [], []

    def open_page(url, size="desktop", scheme="light", context=None):
        contexts.append(context or browser.new_context(viewport=SIZES[size], color_scheme=scheme))
        page = contexts[-1].new_page()
        local = ("http://127.0.0.1:", "data:", "blob:", "file:")
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "request", lambda request: request.url.startswith(local) or faults.append(request.url)
        )
        page.on("response", lambda response: response.status == 500 and faults.append(response.url))
        page.goto(url)
        return Visitor(page)

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
