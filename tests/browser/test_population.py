import csv
import io
import zipfile
from xml.etree import ElementTree

import httpx
from playwright.sync_api import expect

from annotation.labelling import people
from fast_core.evaluation import sample_size
from storage.people import researcher

FORMULA = "=1+1 <b>and a name that is too long for an axis</b>"


def download(visitor, chart, kind):
    with visitor.page.expect_download() as saved:
        visitor.page.locator(chart).get_by_role("button", name=kind).click()
    assert saved.value.suggested_filename == f"{chart[1:]}.{kind.lower()}"
    return saved.value.path().read_text("utf-8-sig")


def check_heat_map_downloads(visitor, chart):
    rows = list(csv.DictReader(io.StringIO(download(visitor, chart, "CSV"))))
    lengths = {row["y"]: float(row["value"]) for row in rows if row["x"] == "Length"}
    assert lengths["Ada"] > 0 > lengths[f"'{FORMULA}"]
    assert rows[0]["fingerprint"].startswith("labels:")
    picture = ElementTree.fromstring(download(visitor, chart, "SVG"))
    assert "Ada" in [text.text for text in picture.findall(".//{*}text")]
    assert list(csv.DictReader(io.StringIO(picture.find("{*}metadata").text))) == rows


def test_findings_download_with_their_data_and_say_when_they_are_out_of_date(
    space, serve, visit, label, monkeypatch, tmp_path
):
    space.study.change_settings(order="fixed")
    label(space, "Ada", 20)
    label(space, FORMULA, 20, lambda text: -len(text))
    cy = label(space, "Cy", 20)
    space.analyse(space.client())
    site = serve(space)
    boss = visit(site.link(researcher(site.study).secret))

    boss.tab("Everyone")
    boss.sees("#disagreement", "Length")
    boss.click("Analyse the population")
    boss.sees("#population", "60 labels by 3 people")
    boss.sees("#population", "Shuffled")
    boss.click("Evaluate")
    boss.sees("#results", "Mean over 3 people")
    check_heat_map_downloads(boss, "#heat-map")
    for name, small in (("PEOPLE", [3]), ("LABELS", [8]), ("STUDIES", 1), ("INDIVIDUALS", 2)):
        monkeypatch.setattr(sample_size, name, small)
    boss.click("Plan the study")
    boss.sees("#plan", "None of these designs")
    with boss.page.expect_download(timeout=90_000) as saved:
        boss.page.get_by_role("link", name="Download the kit").click()
    with zipfile.ZipFile(saved.value.path()) as kit:
        assert b"60 labels from 3 participants" in kit.read("kit/methods.md")
    assert httpx.get(f"{site.url}/api/kit.zip", trust_env=False).status_code == 403
    boss.check_accessible()
    expect(boss.page.get_by_text("Out of date")).to_have_count(0)

    people.set_excluded(space.study, cy, True)
    for result in ("population", "evaluation"):
        boss.sees(f"#{result}-out-of-date", "Out of date: the labels, or who counts, have changed")
    boss.click("Evaluate")
    boss.sees("#results", "Mean over 2 people")
    expect(boss.page.get_by_text("Out of date")).to_have_count(1)

    site.studio.report(tmp_path / "report.html")
    reader = visit((tmp_path / "report.html").as_uri())
    reader.sees("main", "Is personal better than pooled?")
    check_heat_map_downloads(reader, "#people-by-features")
