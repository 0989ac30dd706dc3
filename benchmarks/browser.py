"""Start Chromium for tests and benchmarks: the machine's own, or else Playwright's."""

from playwright.sync_api import Browser, Playwright

from run import find_chromium

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


def launch(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
