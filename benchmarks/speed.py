"""Time the real app in a real browser: start-up, key presses, import and the researcher's pages."""

import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from annotation import importing
from annotation.workspace import Workspace
from benchmarks import room
from benchmarks.instruments import public_data
from fast_core.data import Row

PRESSES = 100
PEOPLE = 1_000
PAGE_LOADS = 5
# Timed inside the page, from the key's event to the frame after the next pair is in place.
WATCH = """() => {
  window.times = [];
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  new MutationObserver(() => requestAnimationFrame(() => times.push(performance.now() - pressed)))
    .observe(document.querySelector("#screen"), { childList: true });
}"""
OPEN_TAB = """
name => [...document.querySelectorAll("[role=tab]")].find((tab) => tab.innerText == name).click()
"""
LAST_CHARTS = {"Person": "#waterfall", "Everyone": "#side-by-side", "Features": "#correlations"}


def join(browser: Browser, url: str) -> Page:
    page = browser.new_page()
    page.goto(url)
    page.fill("#name", f"Benchmark {time.monotonic_ns()}")  # A name can join only once.
    page.keyboard.press("Enter")
    page.wait_for_selector("#pair")
    return page


def is_busy(url: str) -> bool:
    return httpx.get(f"{url}api/status").json()["busy"]


def wait_until_idle(url: str) -> None:
    while is_busy(url):
        time.sleep(1)


def press_keys(page: Page, url: str, name: str) -> None:
    page.reload()  # Into a page that has the profile's bars.
    page.wait_for_selector("#forming .bars")
    page.evaluate(WATCH)
    for count in range(PRESSES):
        page.keyboard.press("aba"[count % 3])
        page.wait_for_function(f"times.length > {count}")
        if page.query_selector("#goal"):
            page.click("text=Keep picking")
            page.evaluate("new Promise(requestAnimationFrame).then(() => times.pop())")
        page.wait_for_selector("#labelling[aria-busy=false]")  # A quicker press would not count.
    median, p95 = np.percentile(page.evaluate("times"), [50, 95])
    print(
        f"{name}: key press to next pair, median {median:.0f} ms, p95 {p95:.0f} ms; "
        f"model at work: {is_busy(url)}",
        flush=True,
    )
    page.close()


def first_start(browser: Browser, study: Path) -> None:
    started = time.perf_counter()
    with room.app(study) as app:
        page = join(browser, app.url)
        print(f"start to first pair: {time.perf_counter() - started:.1f} s")
        room.wait_for_features(app.url)
        print(f"start to features ready: {time.perf_counter() - started:.0f} s")
        press_keys(page, app.url, "built-in questionnaire")
        wait_until_idle(app.url)
        print(f"start to model ready: {time.perf_counter() - started:.0f} s")
        press_keys(join(browser, app.url), app.url, "built-in questionnaire")


def add_people(study: Path) -> None:
    """Add people of whom half like the longer response, and who slip one time in five."""
    rng = np.random.default_rng(0)
    with closing(Workspace(study)) as space:
        questions = space.study.questionnaire.questions
        rows = []
        for person in range(PEOPLE):
            for number in rng.choice(len(questions), 32, replace=False):
                question = questions[number]
                pair = tuple(question.responses[i] for i in rng.choice(4, 2, replace=False))
                picked = int(len(pair[1]) > len(pair[0]))
                if person % 2:
                    picked = 1 - picked
                if rng.random() < 0.2:
                    picked = 1 - picked
                name = f"simulated {person}"
                rows.append(Row(question.prompt, pair, name, choice="pick", chosen_index=picked))
        importing.add_rows(space, rows)


def researcher_pages(browser: Browser, study: Path) -> None:
    seconds = defaultdict(list)
    with room.app(study) as app:
        wait_until_idle(app.url)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        for _ in range(PAGE_LOADS):
            started = time.perf_counter()
            page.goto(app.researcher)
            page.wait_for_function("document.querySelector('#overview tbody tr')")
            seconds["Overview, with the page's load"].append(time.perf_counter() - started)
            for tab, chart in LAST_CHARTS.items():
                time.sleep(1)
                started = time.perf_counter()
                page.evaluate(OPEN_TAB, tab)
                page.wait_for_function(f"document.querySelector('{chart} .main-svg')")
                seconds[tab].append(time.perf_counter() - started)
        page.close()
    medians = [f"{tab} {np.median(times):.2f};" for tab, times in seconds.items()]
    print(f"{PEOPLE:,} people, median seconds to draw:", *medians, flush=True)


def import_and_label(browser: Browser, file: Path, rows: int, study: Path) -> None:
    command = [*room.APP, "import", str(file), "--study", str(study)]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    print(f"import of {rows:,} rows: {time.perf_counter() - started:.1f} s", flush=True)
    with room.app(study, "--discovery", "catalogue") as app:  # The default would take ten minutes.
        room.wait_for_features(app.url)
        press_keys(join(browser, app.url), app.url, f"{rows:,} rows")


def main() -> None:
    print(public_data.CREDITS)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch = Path(name)
        browser = room.launch_browser(playwright)
        first_start(browser, scratch / "built-in")
        add_people(scratch / "built-in")
        researcher_pages(browser, scratch / "built-in")

        rows = len(public_data.records("arguments"))
        import_and_label(browser, public_data.path("arguments"), rows, scratch / "arguments")


if __name__ == "__main__":
    main()
