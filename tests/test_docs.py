"""The manual's links, and the places in the code that it names, exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE_PATH = r"(?:annotation|assets|fast_core|storage|tests)/[\w./]*"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_path_leads_somewhere(page):
    text = page.read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor
    for path in re.findall(f"`({SOURCE_PATH})`", text):
        assert (ROOT / path).exists(), path


def test_the_architecture_names_code_where_it_is():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    mentions = re.findall(rf"`([\w.]+)`\s+in\s+`({SOURCE_PATH}\.py)`", text)
    assert len(mentions) > 20
    for name, path in mentions:
        source = (ROOT / path).read_text("utf-8")
        for word in name.split("."):
            assert re.search(rf"(def |class |^){word}\b", source, re.MULTILINE), (word, path)
