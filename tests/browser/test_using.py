"""Teaching by use: in the Ask tab's conversation, and in a frame on another site."""

import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from playwright.sync_api import expect

from annotation.labelling import people as joining
from fast_core.models.engine import Server
from storage import feedback, people


def test_a_conversation_teaches_by_a_thumb_a_retry_an_edit_and_a_statement(
    space, serve, visit, faulty
):
    space.options = replace(space.options, server=Server(faulty.url, "sage"))
    person = joining.join(space.study, "Ada")
    site = serve(space)
    ada = visit(site.link(person.secret), "phone")
    page = ada.page

    def kept():
        ids = [entry.id for entry in feedback.entries(space.study, person.id)]
        return list(feedback.whole(space.study, person.id, ids).values())

    def ask(question):
        page.get_by_label("Your question").fill(question)
        ada.click("Answer it both ways")
        ada.sees("#conversation", question)
        expect(page.get_by_label("Your question")).to_have_value("")

    for tabs, place in (
        (["Your taste"], "#sentence"),
        (["Your model", "Adjust"], "#adjust-notice"),
        (["Blind test"], "#trial"),
        (["Take it"], "#portable-prompt"),
    ):
        for tab in tabs:
            ada.tab(tab)
        ada.sees(place, "You have made no picks yet")
    ada.sees("#tuning", "You have no adapter yet")
    ada.check_accessible()

    ada.tab("Ask")
    ada.click("Details: other routes")
    page.get_by_label("My adapter").check()
    page.get_by_label("Your question").fill("Tea?")
    ada.click("Answer it both ways")
    ada.sees(".toast-wrap", "You have no adapter yet")
    page.locator(".toast-close").click()
    assert "no adapter" not in page.inner_text("#ask")  # It would outlast their training one.
    page.get_by_label("Best available").check()
    ask("Tea?")
    assert kept() == []
    ada.click("Bad answer")
    ada.sees("#learned", "Saved as a bad answer")
    faulty.pieces = ["Steep it."]
    ada.click("Try again")
    ada.click("Keep the second")
    ada.sees("#learned", "1 thumb, 1 retry")
    ada.click("Edit it")
    page.get_by_label("The answer as you would like it").fill("Steep <b>it</b> well.")
    ada.check_accessible()
    ada.click("Save", exact=True)
    ada.sees("#answers", "Steep <b>it</b> well.")
    assert [(one.kind, one.answers) for one in kept()] == [
        ("thumb", ("Boil the kettle first.",)),
        ("retry", ("Steep it.", "Boil the kettle first.")),
        ("edit", ("Steep <b>it</b> well.", "Steep it.")),
    ]

    ada.click("Tell it about you")
    page.get_by_label("In your own words").fill("I'm <i>vegetarian</i>.")
    ada.click("Remember this")
    ada.sees("#taught", "Your words: I'm <i>vegetarian</i>.")
    ask("And lunch?")
    [system, *turns] = max((request["messages"] for request in faulty.requests), key=len)
    assert system["content"].endswith('- "I\'m <i>vegetarian</i>."')
    assert [turn["content"] for turn in turns] == ["Tea?", "Steep <b>it</b> well.", "And lunch?"]
    ada.check_accessible()

    researcher = visit(site.link(people.researcher(space.study).secret))
    researcher.tab("Person")
    researcher.sees("#person", "1 thumb, 1 retry, 1 edit")
    researcher.sees("#evidence", "which is private")
    assert not re.search(r"Tea\?|Steep|vegetarian", researcher.page.content())

    ada.tab("Your taste")
    ada.sees("#sentence .statements", "I'm <i>vegetarian</i>.")
    ada.tab("Your model")
    page.get_by_label("Your words:").check()
    ada.click("Remove what is ticked")
    expect(page.locator("#taught")).not_to_contain_text("vegetarian")
    assert len(kept()) == 3


def test_the_picker_in_another_sites_frame_tells_that_site_when_it_is_done(
    space, serve, visit, monkeypatch
):
    monkeypatch.setattr("annotation.pages.server.PAGES", {})
    site = serve(space)
    key = {"authorization": f"Bearer {people.chat_key(space.study)}"}
    link = httpx.post(f"{site.url}/v1/users/u1/link", headers=key, json={"picks": 2}).json()["url"]

    class Shop(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            listener = "<script>onmessage = (event) => document.title = event.data.type</script>"
            self.wfile.write(f'<html>{listener}<iframe src="{link}" width=900 height=600>'.encode())

    with HTTPServer(("127.0.0.1", 0), Shop) as shop:
        threading.Thread(target=shop.serve_forever, args=(0.02,), daemon=True).start()
        page = visit(f"http://localhost:{shop.server_port}/").page
        frame = page.frame_locator("iframe")
        for done in range(2):
            expect(frame.locator("#count")).to_have_text(f"{done} of 2")
            assert page.title() == ""
            frame.locator("#labelling[aria-busy=false] #pick-0").click()
        expect(page).to_have_title("fast-studio:done")
        shop.shutdown()
    assert space.queues.screen(people.by_name(space.study, "u1")).done == 2
    assert page.context.cookies() == []

    manual = visit(f"{site.url}/v1/docs", "phone", "dark")
    manual.sees("main", "/users/{id}/feedback")
    manual.check_accessible()
