"""What each release stored opens whole, and says what that release said. See stored/README.md."""

import json
import shutil
import zipfile
from pathlib import Path

import httpx
import pytest

from annotation import Studio

pytestmark = pytest.mark.xdist_group("promises-stored")

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("stored/*/study.zip"))
TABLES = ["labels", "preferences", "questions", "features", "scores"]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def said(release):
    with zipfile.ZipFile(release / "said.zip") as zipped:
        return json.loads(zipped.read("said.json"))


@pytest.fixture(scope="module", params=["folder", "backup"])
def studio(request, release, models, tmp_path_factory):
    """The study as its folder was left, or as its backup restores. Tests leave its labels so."""
    folder = tmp_path_factory.mktemp("stored") / "study"
    with pytest.MonkeyPatch.context() as patch, Studio(folder, model=models.chat) as studio:
        for name, value in models.environment.items():
            patch.setenv(name, value)
        if request.param == "folder":
            shutil.unpack_archive(release / "study.zip", folder)
        else:
            studio.restore(release / "backup.zip")
        yield studio


@pytest.fixture(scope="module")
def served(release, serving, models, tmp_path_factory):
    study = tmp_path_factory.mktemp("stored") / "old"
    shutil.unpack_archive(release / "study.zip", study)
    with serving(study, "serve", "--study", study, "--port", 0, "--model", models.chat) as served:
        yield served


def test_the_first_release_is_among_them():
    assert "0.1.0" in [release.name for release in RELEASES]


def test_it_holds_all_that_it_held(studio, said, assert_fields, tmp_path):
    for table in TABLES:
        file = tmp_path / f"{table}.json"
        assert studio.export(file, table) == len(said[table]) > 0
        assert_fields(json.loads(file.read_text("utf-8")), said[table])
    assert studio.key() == said["key"]
    held = studio.backup(tmp_path / "again.zip")
    assert (held.people, held.labels, held.adapters) == (4, 69, 1)  # One label was overruled.


def test_its_prepared_answers_are_still_chosen_from(studio, said):
    if "pooled_answer" not in said:
        pytest.skip("after 0.2.0 only a demo prepares answers")
    assert studio.generate("Ben", said["prompt"], "best-of-n").text == said["pooled_answer"]


def test_its_weights_are_fitted_afresh_and_say_what_they_said(studio, said, assert_fields):
    """Weights are worked out from the labels, not stored, so a corrected fit may move them."""
    fitted = {"weight", "low", "high", "prefers", "fingerprint"}  # The last holds the version.
    rows = studio.table("weights").to_dict("records")
    now = {(row["annotator"], row["feature"]): row for row in rows}
    assert len(now) == len(said["weights"])
    pairs = [(old, now[old["annotator"], old["feature"]]) for old in said["weights"]]
    assert any(old["low"] * old["high"] > 0 for old in said["weights"])
    ada = {weight.feature: vars(weight) for weight in studio.profile("Ada").weights}
    pairs += [(old, ada[old["feature"]]) for old in said["profile"]["weights"]]
    for old, new in pairs:
        assert_fields(new, {key: value for key, value in old.items() if key not in fitted})
        if old["low"] * old["high"] > 0:  # Version 0.1.0 let a sure weight grow without bound.
            assert new["low"] * new["high"] > 0
            assert new["prefers"] == old["prefers"]
        else:
            assert old["low"] < new["weight"] < old["high"]


def test_its_adapter_downloads_as_it_did(studio, release, assert_fields, tmp_path):
    shutil.unpack_archive(release / "adapter.zip", tmp_path)
    old, new = tmp_path / "adapter", tmp_path / "new"
    studio.download("Ada", new)
    weights = "adapter_model.safetensors"
    assert (new / weights).read_bytes() == (old / weights).read_bytes()
    for name in ["adapter_config.json", "profile.json"]:
        assert_fields(json.loads((new / name).read_text()), json.loads((old / name).read_text()))


def test_it_knows_its_old_rows_and_takes_new_ones(studio, labels_file, tmp_path):
    assert studio.import_file(labels_file).added.labels == 0
    row = json.loads(labels_file.read_text().splitlines()[0])
    (tmp_path / "new.jsonl").write_text(json.dumps(row | {"annotator": "Zoë"}))
    before = studio.profile("Zoë").labels
    added = studio.import_file(tmp_path / "new.jsonl").added
    assert (added.questions, added.responses, added.people, added.labels) == (0, 0, 0, 1)
    assert studio.profile("Zoë").labels == before + 1
    assert studio.undo_import(added.number).labels == 1


def test_its_adapter_answers_on_the_model_that_it_was_tuned_for(served, said, models):
    with Studio(served.study, model="fast-studio-tests/another") as studio:
        answer = studio.generate("Ada", said["prompt"], "adapter")
    assert (answer.route, answer.model) == ("adapter", models.chat)
    assert answer.text


def test_its_key_and_its_adapter_give_the_same_reply(served, said, command):
    command("fit", "--study", served.study)  # Until the app is ready, it answers 503.
    reply = httpx.post(
        f"{served.join_link}v1/chat/completions",
        # It is named, as an adapter that was rated worse than the base model is not the default.
        json=said["chat_request"] | {"fast_studio": {"route": "adapter"}},
        headers={"authorization": f"Bearer {said['key']}"},
        timeout=300,
    ).json()
    assert reply["fast_studio"]["route"] == "adapter"
    assert reply["choices"][0]["message"]["content"] == said["chat_reply"]


def test_its_secret_links_still_work(served, said):
    home = served.join_link.removesuffix("/")
    assert served.researcher_link == home + said["researcher_link"]
    researchers_page = httpx.get(served.researcher_link, follow_redirects=True).raise_for_status()
    with httpx.Client(follow_redirects=True) as browser:
        page = browser.get(home + said["own_link"])
        assert (page.status_code, page.url) == (200, served.join_link)
        assert browser.cookies
        assert browser.get(researchers_page.url).status_code == 403


def test_its_benchmark_runs_again_to_the_same_accuracy(served, said, command, tmp_path):
    """Whether stored pieces are reused is not promised: a corrected method must redo them."""
    command("benchmark", *said["benchmark_flags"], "--out", tmp_path, "--study", served.study)
    again = json.loads((tmp_path / "results.json").read_text())

    def accuracies(results):
        return {
            (row["method"], row["labels"]): row["accuracy"]["value"] for row in results["sweep"]
        }

    assert accuracies(said["benchmark"])
    assert accuracies(again).keys() == accuracies(said["benchmark"]).keys()
    for (method, labels), old in accuracies(said["benchmark"]).items():
        leeway = 0.1 if method == "farm" else 1e-6  # Its prior has been corrected since.
        assert accuracies(again)[method, labels] == pytest.approx(old, abs=leeway)


def test_the_doctor_finds_nothing_wrong_with_it(served):
    with Studio(served.study) as studio:
        assert {finding.state for finding in studio.doctor() if finding.topic == "study"} == {"ok"}
