"""What a researcher does to one person reaches that person alone."""

from playwright.sync_api import expect

from annotation.labelling import people
from annotation.workspace import Workspace
from storage.people import annotators, researcher


def test_an_action_names_the_person_in_the_box_and_asks_first(empty, serve, visit, monkeypatch):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *arguments: None)
    before = [people.join(empty.study, f"expert_{number}") for number in (17, 45, 1)]
    site = serve(empty)
    boss = visit(site.link(researcher(site.study).secret))
    page = boss.page
    box = page.get_by_label("Person to manage")
    boss.sees("#overview", "expert_45")

    def changed():
        return [person.name for person in annotators(empty.study) if person not in before]

    def retype(name):
        box.fill("")
        box.press_sequentially(name)

    boss.choose("Person to manage", "expert_17")
    retype("expert_45")
    boss.click("Issue a new link")
    boss.sees("#question", "Issue a new link for expert_45?")
    boss.check_accessible()
    assert changed() == []
    boss.click("Yes, do it")
    boss.sees("#outcome", "Send this to expert_45.")
    assert changed() == ["expert_45"]

    retype("expert_1")
    box.press("Enter")
    expect(page.locator("#outcome")).not_to_contain_text("/enter/")
    boss.click("Leave out")
    boss.sees("#question", "Leave expert_1 out")
    boss.click("No", exact=True)
    expect(page.locator("#question")).to_be_hidden()

    retype("expert_4")
    boss.click("Issue a new link")
    expect(page.get_by_text("There is nobody called 'expert_4'")).to_be_visible()
    assert changed() == ["expert_45"]
