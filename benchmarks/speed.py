"""The real app in a real browser: start-up, key press to next pair, import, and the researcher's pages."""

import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from annotation.operations import transfer
from annotation.workspace import Workspace
from benchmarks.browser import launch
from benchmarks.public_data import CREDITS, path, records
from benchmarks.room import APP, app, wait_for_features
from fast_core.data import Row
from storage.files import write_records

PRESSES = 100
# Timed inside the page, from the key's event to the frame after the next pair is in place.
WATCH = """() => {
  window.times = [];
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  new MutationObserver(() => requestAnimationFrame(() => times.push(performance.now() - pressed)))
    .observe(document.querySelector("#screen"), { childList: true });
}"""


def join(browser: Browser, url: str) -> Page:
    page = browser.new_page()
    page.goto(url)
    page.fill("#name", "Benchmark")
    page.keyboard.press("Enter")
    page.wait_for_selector("#pair")
    return page


def press_keys(page: Page, url: str, name: str) -> None:
    page.evaluate(WATCH)
    for count in range(PRESSES):
        page.keyboard.press("ab"[count % 3 % 2])
        page.wait_for_function(f"times.length > {count}")
        time.sleep(0.15)
    median, p95 = np.percentile(page.evaluate("times"), [50, 95])
    busy = httpx.get(f"{url}api/status").json()["busy"]
    print(
        f"{name}: key press to next pair, median {median:.0f} ms, p95 {p95:.0f} ms; model at work: {busy}",
        flush=True,
    )
    page.close()


def thousand_people(study: Path) -> None:
    rng = np.random.default_rng(0)
    with closing(Workspace(study)) as space:
        questions, rows = space.questionnaire.questions, []
        for person in range(1_000):
            for question in rng.choice(len(questions), 32, replace=False):
                pair = tuple(
                    questions[question].responses[i] for i in rng.choice(4, 2, replace=False)
                )
                longer = int(len(pair[1]) > len(pair[0]))
                picked = longer ^ (person % 2) ^ int(rng.random() < 0.2)
                rows.append(
                    Row(questions[question].prompt, pair, f"simulated {person}", "pick", picked)
                )
        transfer.add_rows(space, rows)


def researcher_pages(browser: Browser, link: str) -> None:
    drawn = {
        "Person": "#waterfall .main-svg",
        "Everyone": "#side-by-side .main-svg",
        "Features": "#correlations .main-svg",
    }
    seconds: dict[str, list[float]] = {
        name: [] for name in ("Overview, with the page's load", *drawn)
    }
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    for _ in range(5):
        started = time.perf_counter()
        page.goto(link)
        page.wait_for_function("document.querySelector('#overview tbody tr')")
        seconds["Overview, with the page's load"].append(time.perf_counter() - started)
        for name, selector in drawn.items():
            time.sleep(1)
            started = time.perf_counter()
            page.evaluate(
                "name => [...document.querySelectorAll('[role=tab]')].find(t => t.innerText == name).click()",
                name,
            )
            page.wait_for_function(f"document.querySelector('{selector}')")
            seconds[name].append(time.perf_counter() - started)
    print(
        "1,000 people, median seconds to draw:",
        *(f"{name} {np.median(s):.2f};" for name, s in seconds.items()),
        flush=True,
    )
    page.close()


def main() -> None:
    print(CREDITS)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, browser = Path(name), launch(playwright)
        started = time.perf_counter()
        with app(folder / "built-in") as (_, url, _):
            page = join(browser, url)
            print(f"start to first pair: {time.perf_counter() - started:.1f} s")
            wait_for_features(url)
            print(f"start to features ready: {time.perf_counter() - started:.0f} s")
            press_keys(page, url, "built-in questionnaire")
            while httpx.get(f"{url}api/status").json()["busy"]:
                time.sleep(1)
            print(f"start to pool ready: {time.perf_counter() - started:.0f} s")
            press_keys(join(browser, url), url, "built-in questionnaire")
        thousand_people(folder / "built-in")
        with app(folder / "built-in") as (_, url, link):
            while httpx.get(f"{url}api/status").json()["busy"]:
                time.sleep(1)
            researcher_pages(browser, link)

        # Ten copies with their own people and prompts. The texts recur, which spares only the embedder.
        rows = records("arguments")
        copies = [
            row | {key: f"{row[key]} {i}" for key in ("annotator", "prompt", "group")}
            for i in range(10)
            for row in rows
        ]
        write_records(folder / "tenfold.jsonl.gz", copies)
        for size, file in (
            (len(rows), path("arguments")),
            (len(copies), folder / "tenfold.jsonl.gz"),
        ):
            study, started = folder / str(size), time.perf_counter()
            subprocess.run(
                [*APP, "import", str(file), "--study", str(study)], check=True, capture_output=True
            )
            print(f"import of {size:,} rows: {time.perf_counter() - started:.1f} s", flush=True)
            with app(study) as (_, url, _):
                wait_for_features(url)
                press_keys(join(browser, url), url, f"{size:,} rows")


if __name__ == "__main__":
    main()
