"""The researcher's Features and Person tabs."""

import pytest
from playwright.sync_api import expect

from annotation import Studio, editing
from annotation.labelling import people
from annotation.workspace import Workspace
from storage import features
from storage.people import researcher


@pytest.fixture
def open_tab(space, serve, visit, monkeypatch):
    """open_tab(name, size) shows the researcher that tab."""

    def open_page(name, size="desktop"):
        site = serve(space)
        boss = visit(site.link(researcher(site.study).secret), size)
        boss.tab(name)
        return boss

    return open_page


def names(space):
    return [feature.name for feature in features.load(space.study).features]


def choose_feature(boss, name):
    boss.choose("Feature", name)
    expect(boss.page.locator("#edit-feature").get_by_label("Name")).to_have_value(name)


def hold_back_a_reply(page, handler):
    """Wait for the handler's next call, and keep its reply from the page until told."""
    events = page.evaluate("gradio_config.dependencies")
    [number] = [event["id"] for event in events if event["api_name"] == handler]
    held = []

    def hold(route):
        if held or route.request.post_data_json["fn_index"] != number:
            route.continue_()
        else:
            held.append((route, route.fetch()))
            page.evaluate("window.isHeld = true")

    page.route("**/queue/join*", hold)
    page.wait_for_function("window.isHeld")
    return lambda: held[0][0].fulfill(response=held[0][1])


def test_a_second_press_of_drop_takes_nothing_and_every_change_can_be_undone(space, open_tab):
    at_first = names(space)
    boss = open_tab("Features")
    page = boss.page
    boss.click("Rename, edit or drop it")
    choose_feature(boss, "Lists")
    drop = page.get_by_role("button", name="Drop feature")
    drop.dblclick(delay=60)
    boss.sees("#features", "Dropped Lists.")
    expect(page.locator("#correlations")).not_to_contain_text("Lists")
    drop.dispatch_event("click")
    expect(page.get_by_label("Feature", exact=True)).to_have_value("")
    expect(drop).to_be_disabled()
    assert set(at_first) - set(names(space)) == {"Lists"}

    choose_feature(boss, "Questions")
    page.locator("#edit-feature").get_by_label("Name").fill("<b>Asks</b>")
    boss.click("Save changes")
    boss.sees("#correlations", "<b>Asks</b>")
    expect(page.get_by_label("Feature", exact=True)).to_have_value("<b>Asks</b>")

    boss.click("Restore a feature or an earlier set")
    boss.choose("Dropped feature", "Lists")
    boss.click("Bring it back")
    boss.sees("#features", "Brought back Lists.")
    boss.check_accessible()
    boss.click("Undo the last change")
    boss.sees("#features", "Went back to feature set 3.")
    assert "Lists" not in names(space)
    boss.choose("Earlier set", "1: Discovered")
    boss.click("Go back to it")
    boss.sees("#features", "Went back to feature set 1.")
    assert names(space) == at_first

    boss.tab("Settings")
    Studio.within(space).drop_feature("Lists")
    boss.sees("#features", "Dropped Lists.")
    boss.tab("Features")  # Its chart was drawn while hidden.
    width = round(page.locator("#features").bounding_box()["width"])
    expect(page.locator("#correlations .main-svg").first).to_have_attribute("width", str(width))


def test_a_new_feature_is_in_sight_and_chosen_before_it_is_scored(space, open_tab, monkeypatch):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *_: None)
    boss = open_tab("Features", "phone")
    page = boss.page
    boss.click("Add a feature in plain words")
    form = page.locator("#add-feature")
    for field, words in (("Name", "Food"), ("Low end", "no food"), ("High end", "about cooking")):
        form.get_by_label(field).fill(words)
    let_through = hold_back_a_reply(page, "follow_features")
    boss.click("Add feature")
    row = page.locator("#features tr", has_text="about cooking")
    expect(row).to_contain_text("Food new")
    expect(row).to_be_in_viewport()
    expect(page.get_by_label("Feature", exact=True)).to_have_value("Food")
    expect(form.get_by_label("Name")).to_have_value("")
    boss.sees("#ends", "not in yet")
    let_through()  # From before the change, so it must not end the waiting.

    boss.click("Rename, edit or drop it")
    typed = page.locator("#edit-feature").get_by_label("Name")
    typed.fill("Half a na")
    space.analyse(space.client())
    boss.sees("#ends", "Highest: about cooking")
    boss.sees("#features", "from descriptions only")
    expect(typed).to_have_value("Half a na")

    asked = page.locator("#ends .card .muted").first.text_content()
    editing.edit(space, editing.find(space.study, asked).key, 0, f"{asked} Really?")
    space.analyse(space.client())
    boss.sees("#ends", "Really?")
    boss.check_accessible()


def test_the_person_tab_follows_the_features_and_the_first_labels(
    space, open_tab, label, monkeypatch
):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *_: None)
    space.caches.scored = None
    space.caches.analysis = None
    boss = open_tab("Person")
    boss.sees("#person", "this page will follow")
    space.analyse(space.client())
    boss.sees("#person", "Nobody has labelled")
    label(space, "Ada", 4)
    boss.sees("#person-weights", "Length")


def test_somebody_who_is_left_out_is_marked(space, open_tab, label):
    label(space, "Ada", 4)
    bo = label(space, "<i>Bo</i>", 4)
    space.analyse(space.client())
    people.set_excluded(space.study, bo, True)
    boss = open_tab("Person")
    boss.sees("#person", "labels")
    expect(boss.page.locator("#person")).not_to_contain_text("left out")
    boss.choose("Person", "<i>Bo</i> (left out)")
    boss.sees("#person", "<i>Bo</i> is left out.")
    boss.check_accessible()
