import httpx
import pytest

from annotation import importing
from annotation.labelling import limits, people
from benchmarks.room import Annotator, card_in
from fast_core.data import Row, ask
from storage.people import annotators, consent_records


@pytest.fixture
def url(counted, serve, no_work_ahead):
    return f"{serve(counted).url}/api/"


def join(url, name="", worker_id="W1"):
    """A new browser, and the reply to its joining."""
    browser = httpx.Client(base_url=url)
    reply = browser.post("join", json={"name": name, "worker_id": worker_id})
    return browser, reply.raise_for_status()


def vote(browser, card, index=0, comment=""):
    presentation, turn = card
    body = {"presentation": presentation, "turn": turn, "choice": "pick", "chosen_index": index}
    return browser.post("vote", json=body | {"comment": comment}).json()


def test_a_worker_id_adds_labels_and_can_neither_read_nor_change_any(counted, url):
    study = counted.study
    owner, joined = join(url, "Ada Private")
    first = card_in(joined.json())
    vote(owner, card_in(vote(owner, first)), comment="A private remark")
    last_turn = study.value("SELECT max(id) FROM labels")
    own_page = owner.post("undo", json={"turn": last_turn}).text
    private = ["Ada Private", "private remark", "Your taste so far", "/enter/", "data-undo"]
    assert [words for words in private if words in own_page] == private

    secret = people.reissue_link(study, study.person_named("Ada Private"))
    worker, resumed = join(url)
    seen = resumed.text + str(resumed.headers) + worker.get("place").text
    seen += str(vote(worker, card_in(resumed.json()), index=1))
    assert [words for words in [*private, secret] if words in seen] == []

    answered = first[0], study.value("SELECT min(id) FROM labels")
    assert vote(worker, answered, index=0) == vote(worker, answered, index=1)
    query = "SELECT chosen_index FROM current_labels ORDER BY presentation_id"
    assert study.rows(query) == [(0,), (1,)]

    study.change_settings(resume_workers=False)
    assert worker.get("place").json()["state"] == "join"


def test_a_worker_id_gets_the_code_but_cannot_consent(counted, url):
    study = counted.study
    study.change_settings(quota=1, completion_code="DONE-42")
    join(url, "Ada")
    worker, resumed = join(url)
    study.change_settings(consent="We keep your labels.")
    agreement = {"agreed_to": study.settings.consent_id}
    assert worker.post("consent", json=agreement).status_code == 403
    assert consent_records(study) == []
    study.change_settings(consent="")
    finished = vote(worker, card_in(resumed.json()))
    assert "DONE-42" in finished["html"]
    assert not finished["may_see_profile"]


def test_the_last_page_tells_somebody_who_skipped_only_what_they_can_do(counted, url):
    importing.add_rows(counted, [Row(ask("Tea?"), ("Yes.", "No."))])
    owner, joined = join(url, "Ada")
    worker, _ = join(url)
    presentation, turn = card_in(joined.json())
    owner.post("vote", json={"presentation": presentation, "turn": turn, "choice": "skip"})
    assert "or skipped" in vote(worker, (presentation, turn))["said"]
    phrases = [
        "You have finished",
        "of 0",
        "not finished",
        "one that you",
        "back to them",
        "closed",
    ]

    def said(browser):
        page = browser.get("place").json()["html"]
        return [phrase for phrase in phrases if phrase in page]

    assert said(owner) == ["one that you"]
    counted.study.change_settings(completion_code="DONE-42")
    assert said(owner) == ["not finished", "one that you"]
    assert said(worker) == ["not finished", "back to them"]
    counted.study.change_settings(open=False)
    assert said(owner) == ["not finished", "closed"]


@pytest.mark.parametrize("worker_id", ["", "W1"])
def test_a_second_tab_joins_as_the_person_of_the_first(counted, url, worker_id):
    browser, _ = join(url, "Ada", worker_id)
    second = browser.post("join", json={"name": "Ada L", "worker_id": worker_id}).json()
    assert "already joined as Ada." in second["said"]
    assert [person.name for person in annotators(counted.study)] == ["Ada"]
    assert browser.get("history").status_code == 200


def test_past_a_rate_the_caller_is_refused_and_nobody_else(space, serve, monkeypatch):
    monkeypatch.setattr(limits, "JOINS_A_MINUTE", 2)
    monkeypatch.setattr(limits, "VOTES_A_MINUTE", 3)
    url = f"{serve(space).url}/"
    ada = Annotator.join(url, "Ada")
    bo = Annotator.join(url, "Bo")
    refused = httpx.post(f"{url}api/join", json={"name": "Cy"})
    assert refused.status_code == 429
    assert "2 a minute" in refused.json()["error"]

    for _ in range(3):
        assert "error" not in ada.vote()
    assert ada.vote()["error"].startswith("Not saved")
    assert ada.client.post("api/undo", json={"turn": 1}).status_code == 429
    assert bo.vote()["saved"]
    assert space.study.value("SELECT count(*) FROM labels") == 4
