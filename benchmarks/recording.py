"""Record the README's animation: a script with a taste goes from its first pick to its answer.

It runs the real app on an empty study with the default model. Only the waits are cut.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks import room

TARGET = Path(__file__).parents[1] / "docs" / "path.gif"
WIDTH = 1080
HEIGHT = 660
PICKS = 12
WRITING_FRAMES = 8
PATIENCE_MS = 600_000


def chattiness(text: str) -> int:
    return sum(map(text.count, "'’!"))


class Film:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._frames: list[Image.Image] = []
        self._milliseconds: list[int] = []

    def hold(self, milliseconds: int) -> None:
        self._frames.append(Image.open(io.BytesIO(self._page.screenshot())).convert("RGB"))
        self._milliseconds.append(milliseconds)

    def save(self, path: Path) -> None:
        first, *rest = (frame.quantize(96, Image.Quantize.FASTOCTREE) for frame in self._frames)
        first.save(path, save_all=True, append_images=rest, duration=self._milliseconds, loop=0)


def walk_the_path(page: Page, film: Film) -> None:
    page.fill("#name", "Script")
    page.keyboard.press("Enter")
    for done in range(PICKS):
        page.wait_for_selector(f"#count:text-is('{done} of {PICKS}')")
        page.wait_for_timeout(600)  # For the bars to settle.
        film.hold(600 if done else 1_800)
        texts = page.locator(".response .plain").all_text_contents()
        page.keyboard.press("ab"[texts.index(max(texts, key=chattiness))])
    page.wait_for_selector("#goal")
    film.hold(1_400)
    page.click("text=Show me my answer")
    page.wait_for_selector("#reveal .pair")
    for _ in range(WRITING_FRAMES):
        page.wait_for_timeout(4_000)
        film.hold(300)
    page.wait_for_selector("#reveal .fold")
    film.hold(6_000)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        sync_playwright() as playwright,
        room.app(Path(scratch, "study")) as app,
    ):
        room.wait_for_features(app.url)
        page = room.launch_browser(playwright).new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(app.url)
        film = Film(page)
        walk_the_path(page, film)
        film.save(TARGET)


if __name__ == "__main__":
    main()
