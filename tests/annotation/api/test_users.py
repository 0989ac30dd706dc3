import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import httpx

from annotation import Studio, users
from annotation.labelling import people as joining
from annotation.pages.api import user_routes
from storage import people

TEA = [{"role": "user", "content": "How do I make tea?"}]
THUMB = {"messages": TEA, "answer": "Steep it.", "thumb": "up"}
LONG = "Boil fresh water, warm the pot, add the leaves and wait for four minutes. " * 4


def test_ten_edits_make_a_profile_a_prompt_and_an_order(app, shortening):
    with ThreadPoolExecutor(4) as threads:  # Each is sent twice at once, to a user who is new.
        twice = [edit for edit in shortening for _ in range(2)]
        replies = list(
            threads.map(lambda edit: app.call("POST", "/users/u1/feedback", edit), twice)
        )
    assert len({one["id"] for one in replies}) == sum(one["created"] for one in replies) == 10

    profile = app.call("GET", "/users/u1/profile")
    [liking] = profile["likes"]
    assert (liking["feature"], liking["more"], liking["source"]) == ("Length", False, "feedback")
    assert (profile["labels"], profile["evidence"], profile["learning"]) == (
        10,
        {"edit": 10},
        False,
    )
    [length] = [one for one in profile["weights"] if one["feature"] == "Length"]
    assert length["low"] < length["weight"] < -0.5
    assert length["evidence"] == {"edit": 10}
    assert "very brief" in app.call("GET", "/users/u1/prompt")["prompt"]
    assert Studio.within(app.space).prompt("u1") == app.call("GET", "/users/u1/prompt")["prompt"]
    assert [model.id for model in app.client.models.list()] == ["u1"]

    def order():
        candidates = {"messages": TEA, "candidates": [LONG, "Steep it.", LONG[:80]]}
        ranking = app.call("POST", "/users/u1/rerank", candidates)
        return [one["index"] for one in ranking["results"]], ranking

    places, ranking = order()
    assert places == [1, 2, 0]
    [reason] = ranking["results"][0]["reasons"]
    assert (reason["prefers"], ranking["scored_by"]) == (liking["prefers"], "measured on cpu")
    moved = app.call("POST", "/users/u1/sliders", {"feature": "Length", "weight": 2})
    assert "long and thorough" in moved["prompt"]
    assert order()[0] == [0, 2, 1]
    app.call("POST", "/users/u1/sliders", {"feature": "Length", "weight": None})
    assert order()[0] == [1, 2, 0]


def test_feedback_overrules_the_questionnaire_and_the_last_word_stands(app, shortening, label):
    person, _ = users.find_or_create(app.space.study, "u1")
    label(app.space, person, 12)
    assert "long and thorough" in app.call("GET", "/users/u1/prompt")["prompt"]
    for edit in shortening:
        retry = {
            "messages": edit["messages"],
            "answer": edit["edited"],
            "discarded": edit["answer"],
        }
        app.call("POST", "/users/u1/feedback", retry)
    for thumb in ("up", "down", "up"):
        assert app.call("POST", "/users/u1/feedback", THUMB | {"thumb": thumb})["created"]
    profile = app.call("GET", "/users/u1/profile")
    assert profile["evidence"] == {"questionnaire": 12, "retry": 10, "thumb": 1}
    assert [one["more"] for one in profile["likes"] if one["feature"] == "Length"] == [False]
    assert app.call("GET", "/users/u1/feedback")["data"][-1]["ratings"] == [1]


def test_a_statement_reaches_the_prompt_as_written_until_it_is_removed(app):
    words = "I'm vegetarian. {no} <b>bullet</b> points"
    stored = app.call("POST", "/users/u1/feedback", {"statement": words})
    assert app.call("GET", "/users/u1/profile")["statements"] == [
        {"id": stored["id"], "text": words}
    ]
    assert words in Studio.within(app.space).prompt("u1")
    app.call("PUT", "/users/u2")
    app.call("DELETE", f"/users/u2/feedback/{stored['id']}", status=404)
    app.call("DELETE", f"/users/u1/feedback/{stored['id']}")
    assert app.call("GET", "/users/u1/prompt") == {"prompt": ""}
    for number in range(21):
        app.call(
            "POST", "/users/u1/feedback", {"statement": str(number)}, 200 if number < 20 else 400
        )
    assert len(app.call("GET", "/users/u1/profile")["statements"]) == 20


def test_a_pick_counts_once_and_only_for_its_own_user(app):
    assert [app.call("PUT", "/users/u1")["created"] for _ in range(2)] == [True, False]
    app.call("PUT", "/users/u2")
    first = app.call("GET", "/users/u1/pair")
    assert app.call("GET", "/users/u1/pair") == first
    pick = {"pair": first["pair"]["id"], "choice": 1}
    assert app.call("POST", "/users/u2/picks", pick, 400)["error"]["param"] == "pair"
    assert (
        app.call("POST", "/users/u1/picks", pick | {"choice": 2}, 400)["error"]["param"] == "choice"
    )
    second = app.call("POST", "/users/u1/picks", pick)
    assert second["picks"] == 1
    assert second["pair"] != first["pair"]
    assert app.call("POST", "/users/u1/picks", pick) == second
    app.call("POST", "/users/u1/picks", pick | {"choice": "tie"}, 409)
    [row] = Studio.within(app.space).table().to_dict("records")
    assert (row["annotator"], row["response_b"], row["choice"]) == (
        "u1",
        first["pair"]["answers"][1],
        "b",
    )


def test_one_id_never_reaches_anothers_data(app):
    ids = ["ab", "aB", "a", "a/feedback/1", "a%2Ffeedback%2F1", "é 日本|x@y.z"]
    paths = {name: f"/users/{quote(name, safe='')}" for name in ids}
    for name, path in paths.items():
        app.call("POST", f"{path}/feedback", {"statement": f"I am {name}"})
    assert app.call("DELETE", paths.pop("a/feedback/1")) == {"id": "a/feedback/1", "deleted": True}
    for name, path in paths.items():
        profile = app.call("GET", f"{path}/profile")
        assert (profile["person"], profile["statements"][0]["text"]) == (name, f"I am {name}")
    app.call("GET", "/users/AB/profile", status=404)
    reply = app.client.chat.completions.create(model="AB", messages=TEA)
    assert reply.fast_studio["known_user"] is False

    joining.join(app.space.study, "customer-7")  # A stranger takes the name of a user to come.
    app.call("POST", "/users/customer-7/feedback", THUMB, 409)
    app.call("POST", "/users/customer-7/link", status=409)


def test_a_refusal_has_openais_shape_names_the_field_and_creates_nobody(app, monkeypatch):
    def refused(method, path, body=None, status=400):
        error = app.call(method, path, body, status)["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        return error["param"]

    edit = {"messages": TEA, "answer": "Steep it.", "edited": "Steep."}
    for body, field in [
        (edit | {"edited": "Steep it. "}, "edited"),
        (edit | {"edited": "x" * 100_001}, "edited"),
        (edit | {"answer": None}, "answer"),
        (edit | {"messages": []}, "messages"),
        (edit | {"messages": [{"role": "king", "content": "Tea!"}]}, "messages.0.role"),
        (edit | {"thumb": "up"}, "thumb"),
        (edit | {"editted": "Steep."}, "editted"),
        (THUMB | {"thumb": None}, "edited"),
        (THUMB | {"thumb": None, "rating": float("nan")}, "rating"),
        ({"statement": " "}, "statement"),
        ([1], "body"),
    ]:
        assert refused("POST", "/users/u1/feedback", body) == field
    for name in ("x" * 129, "a%0Ab", "%20a", "%FF"):
        assert refused("PUT", f"/users/{name}") == "id"
    refused("POST", "/users/u1/feedback", edit | {"answer": "x" * 1_000_000}, 413)
    refused("GET", "/users/u1/profile", status=404)
    refused("GET", "/nowhere", status=404)
    refused("PATCH", "/users/u1", status=405)
    assert people.annotators(app.space.study) == []

    app.call("POST", "/users/u1/feedback", edit | {"edited": "Half \ud83d"})
    assert refused("POST", "/users/u1/sliders", {"feature": "Wit", "weight": 1}) == "feature"
    assert (
        refused("POST", "/users/u1/rerank", {"messages": TEA, "candidates": ["a", ""]})
        == "candidates.1"
    )
    for path in app.call("GET", "/openapi.json")["paths"].items():
        for method in path[1]:
            address = app.site.url + "/v1" + path[0].format(id="u1", feedback_id=1, name="u1")
            assert httpx.request(method, address, json={}).status_code == 401


def test_a_flood_for_one_user_does_not_shut_out_another(monkeypatch, request):
    monkeypatch.setattr(user_routes, "CALLS_A_MINUTE", 2)
    app = request.getfixturevalue("app")
    for status in (200, 200, 429):
        app.call("PUT", "/users/u1", status=status)
    app.call("PUT", "/users/u2")


def test_a_link_opens_its_own_users_pairs_and_only_for_a_time(app, monkeypatch):
    link = app.call("POST", "/users/u1/link", {"picks": 1, "expires_in": 60})
    other = app.call("POST", "/users/u2/link")["url"]
    page, _, token = link["url"].rpartition("/")
    with httpx.Client() as browser:
        assert browser.get(f"{link['url']}/api/place").json()["state"] == "label"
        assert not browser.cookies
        forged = other.rpartition("/")[2].split(".")[0] + token[token.index(".") :]
        for wrong in (forged, token.replace(".1.", ".9."), token[:-1], "é", "1.2"):
            assert browser.get(f"{page}/{wrong}/api/place").status_code == 403
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: link["expires_at"] + 1)
            assert "expired" in browser.get(link["url"]).text
        app.call("DELETE", "/users/u1")
        app.call("PUT", "/users/u1")
        assert browser.get(link["url"]).status_code == 403
        assert browser.get(other).status_code == 200
        people.chat_key(app.space.study, renew=True)
        assert browser.get(other).status_code == 403


def test_only_listed_origins_get_cors_and_only_under_v1(app):
    def allowed(origin, path="/v1/users/u1/feedback"):
        asking = {
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization",
        }
        reply = httpx.options(app.site.url + path, headers=asking | {"origin": origin})
        return reply.headers.get("access-control-allow-origin")

    assert allowed("https://shop.example") == "https://shop.example"
    assert allowed("https://shop.example.evil.example") is None
    assert allowed("https://shop.example", "/api/vote") is None
    refusal = app.http.get("/users/u1/profile", headers={"origin": "https://shop.example"})
    assert refusal.headers["access-control-allow-origin"] == "https://shop.example"


def test_the_example_app(app, faulty):
    lines = ["Tea?", "/edit Steep it.", "/remember I'm vegetarian.", "Lunch?", "/bad", "/profile"]
    ran = subprocess.run(
        [sys.executable, Path(__file__).parents[3] / "examples" / "assistant.py", "ada"],
        input="\n".join([*lines, "/forget", "/profile"]),
        env=os.environ | {"FAST_STUDIO_URL": app.site.url, "FAST_STUDIO_KEY": app.key},
        capture_output=True,
        text=True,
        check=True,
    )
    assert ran.stdout.count("Saved.") == 3
    assert "You said: I'm vegetarian." in ran.stdout
    assert "There is no user" in ran.stdout.splitlines()[-1]
    assert ["vegetarian" in str(request) for request in faulty.requests] == [False, True]
