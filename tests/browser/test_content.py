"""From the first page's choice of questionnaire to a taste in content."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from annotation import importing
from annotation.answering import previews
from annotation.learning import built_in
from annotation.runtime.options import Options
from fast_core.data import Question

pytestmark = pytest.mark.usefixtures("no_researcher")
MODEL_TIME = 120_000


def test_the_first_to_join_chooses_content_and_is_told_what_they_like(empty, toy, serve, visit):
    rows = built_in.unlabelled_rows("adventure")
    shipped = built_in.shipped_for([Question(row.prompt, row.responses) for row in rows])
    liked = shipped.features[0]
    score_of = {r.text: s for r, s in zip(shipped.responses, shipped.scores[:, 0], strict=True)}
    empty.options = Options(toy, str(Path(toy).with_name("embedder")))
    importing.add_everyday(empty)
    url = serve(empty).url

    ada = visit(url, "phone")
    ada.page.get_by_label("My content").check()
    ada.check_accessible()
    ada.join("Ada").label(12, score_of.get)
    ada.click("Keep picking")
    ada.label(12, score_of.get)
    empty.analyse(empty.client())
    ada.tab("Your taste")
    ada.sees("#sentence", "You like an answer " + liked.high.removeprefix("one "), MODEL_TIME)

    latecomer = visit(url)
    expect(latecomer.page.get_by_label("Your name")).to_be_visible()
    expect(latecomer.page.get_by_label("My content")).to_have_count(0)

    previews.set_sliders(empty.study, empty.study.person_named("Ada"), {liked.key: -1.0})
    ada.tab("Pick")
    ada.tab("Your taste")
    ada.sees("#sentence", "With the sliders, you asked for an answer " + liked.low[4:])
    expect(ada.page.locator("#sentence")).not_to_contain_text("You like")
