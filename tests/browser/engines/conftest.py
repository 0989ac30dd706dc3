"""One window in Chromium and one in WebKit, driven alike, on a study that needs no model.

WebKit is the system's WebKitGTK, through its WebDriver. Its window is 447 pixels at the narrowest.
"""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from unittest import mock

import pytest
from playwright.sync_api import Error as ChromiumError
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.webkitgtk.service import Service as WebKitService

from annotation.pages import address, server
from annotation.workspace import Workspace

PATIENCE_SECONDS = 30
IDLE = "$('#labelling[aria-busy=false]')"


class Window:
    """Scripts are expressions, in which $ finds an element and box gives its rectangle."""

    def js(self, expression):
        return self.evaluate(
            "(() => { const $ = (selector) => document.querySelector(selector);"
            "const box = (selector) => $(selector).getBoundingClientRect();"
            f"return {expression} }})()"
        )

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with suppress(ChromiumError, WebDriverException):  # The page may be loading afresh.
                if self.js(f"Boolean({condition})"):
                    return
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def text(self, selector):
        return self.js(f"$({selector!r}).innerText")

    def sees(self, selector, words):
        self.wait(f"{IDLE} && $({selector!r})?.innerText.includes({words!r})")

    def click(self, selector):
        self.wait(f"{IDLE} && $({selector!r})")
        self.js(f"$({selector!r}).scrollIntoView({{block: 'center'}})")
        self.click_on(selector)

    def press(self, keys):
        self.wait(IDLE)
        self.send(keys)


class Chromium(Window):
    def __init__(self, page):
        self.page = page
        self.evaluate = page.evaluate
        self.open = page.goto
        self.click_on = page.click
        self.send = page.keyboard.type
        self.back = page.go_back

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})


class WebKit(Window):
    def __init__(self, driver):
        self.driver = driver
        self.open = driver.get

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def click_on(self, selector):
        self.driver.find_element("css selector", selector).click()

    def send(self, keys):
        ActionChains(self.driver).send_keys(keys.replace("\n", Keys.ENTER)).perform()

    def back(self):
        self.js("history.back()")

    def resize(self, width, height):
        self.driver.set_window_size(width, height + self.js("outerHeight - innerHeight"))
        self.wait(f"innerHeight == {height}")


@contextmanager
def webkit():
    program = shutil.which("WebKitWebDriver")
    if not (program and shutil.which("Xvfb")):
        pytest.skip("needs WebKitWebDriver and Xvfb: Debian's webkit2gtk-driver and xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x1000x24"]
    with ExitStack() as running:
        screen = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        running.callback(screen.terminate)
        display = {"DISPLAY": f":{screen.stdout.readline().strip()}"}
        software = {"WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
        options = webdriver.WebKitGTKOptions()
        options.add_argument("--automation")
        service = WebKitService(program, env=os.environ | display | software)
        yield WebKit(running.enter_context(webdriver.WebKitGTK(options=options, service=service)))


@contextmanager
def chromium(browser):
    faults = []
    with closing(browser.new_page()) as page:
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield Chromium(page)
    assert faults == []


@pytest.fixture(scope="module", params=["chromium", "webkit"])
def window(request, browser):
    with chromium(browser) if request.param == "chromium" else webkit() as opened:
        yield opened


@pytest.fixture(scope="module")
def space(workspace, tmp_path_factory):
    with closing(workspace(tmp_path_factory.mktemp("engines"))) as space:
        yield space


@pytest.fixture(scope="module")
def site(space):
    with mock.patch.object(Workspace, "prepare_ahead"), address.listen("127.0.0.1", 0) as listener:
        url = address.local_url(*listener.getsockname())
        with server.running(space, listener, url) as site:
            yield site
