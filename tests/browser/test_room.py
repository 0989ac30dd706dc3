"""The projector, and the guests in front of it."""

from itertools import combinations

from playwright.sync_api import expect

from annotation import demo
from storage.people import researcher

NAME_BOXES = """() => [...document.querySelectorAll("#taste-map .textpoint text")]
  .filter((name) => name.textContent.trim()).map((name) => name.getBoundingClientRect().toJSON())"""
CUT_TASTES = """() => [...document.querySelectorAll("#room .likes")]
  .filter((taste) => taste.scrollWidth > taste.clientWidth).map((taste) => taste.textContent)"""
TASTES = [len, lambda text: -len(text), lambda text: text.count("\n"), lambda text: text.count("'")]


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 1 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 1


def test_the_projector_follows_the_room_through_a_reset_and_back(space, serve, visit, label):
    demo.prepare(space, space.client())
    site = serve(space, demo=True)
    link = site.link(researcher(site.study).secret)
    stage = visit(f"{link}?room=1", scheme="dark")
    stage.sees("#taste-map", "Simulated")
    expect(stage.page.locator(".qr svg")).to_be_visible()
    stage.sees("#room", "very brief, one short sentence")
    assert stage.page.evaluate(CUT_TASTES) == []
    stage.check_accessible()
    rude = label(space, "Rude name", 12)
    guest = visit(site.link(rude.secret), "phone")
    guest.click("Show me my answer")
    guest.sees("#reveal", "written ahead of time")  # So a whole room can have it at once.
    stage.sees("#room .card:first-child", "Rude name 12 picks long and thorough")

    stage.click("Presenter")
    stage.choose("Guest", "Rude name")
    for number in range(59):
        label(space, f"Guest number {number}", 3, TASTES[number % len(TASTES)])
    stage.sees("#room", "60 people have joined")
    stage.click("Hide or show their name")
    expect(stage.page.locator("#room")).not_to_contain_text("Rude name")
    assert "Rude name" not in stage.page.inner_text("body")
    boxes = stage.page.evaluate(NAME_BOXES)
    assert len(boxes) > 5
    assert not any(overlap(*two) for two in combinations(boxes, 2))
    stage.page.set_viewport_size({"width": 1920, "height": 1080})
    assert stage.page.evaluate(CUT_TASTES) == []
    assert stage.page.evaluate("room.getBoundingClientRect().bottom + scrollY") <= 1080
    stage.page.set_viewport_size({"width": 320, "height": 640})
    stage.check_accessible()
    stage.page.set_viewport_size({"width": 1280, "height": 800})

    stage.click("Start a fresh room")
    assert space.study.settings.room == 1
    stage.click("Yes, end this room")
    stage.sees("#room", "Nobody has joined")
    expect(guest.page.get_by_text("This room has ended")).to_be_visible()  # Wherever they were.
    guest.click("Join the new room")
    guest.sees("#goal", "12 of 12")
    label(space, "Latecomer", 1)
    stage.sees("#room .card:first-child", "Latecomer 1 pick")
    stage.click("Bring back the last room")
    stage.sees("#room", "59 people have joined")
    stage.click("Bring back the last room")
    stage.sees("#room", "2 people have joined")
