import pytest

from annotation import Studio, StudioError
from annotation.learning import built_in
from annotation.learning.backend import JUDGE_CHUNK
from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from fast_core.models.engine import KEY_VARIABLE

OLD_KEY = "sk-very-secret"
NEW_KEY = "sk-just-as-secret"
RESPONSES = 48


@pytest.fixture
def labels_file(jsonl):
    rows = [
        {
            "annotator": "Ada",
            "prompt": question["prompt"],
            "responses": question["responses"],
            "chosen_index": question["choices"][0],
        }
        for question in built_in.questions("explain")[:12]
    ]
    return jsonl(*rows)


def test_a_study_is_scored_through_a_server_resumes_and_keeps_no_key_or_address(
    faulty, lent_worker, toy, toy_embedder, labels_file, tmp_path, monkeypatch
):
    # The worker has a cache of its own, which would hide from the server what the study forgot.
    sent_to_worker = []
    real_run = ModelClient.run

    def run(client, task, report=None):
        if isinstance(task, tasks.Judge) and task.features[0].name == "Is big":
            sent_to_worker.extend(task.responses)
            if len(sent_to_worker) > JUDGE_CHUNK:
                faulty.revoked_keys.add(OLD_KEY)
        return real_run(client, task, report)

    monkeypatch.setattr(ModelClient, "run", run)
    reports = []

    def open_studio(key):
        monkeypatch.setenv(KEY_VARIABLE, key)
        return Studio(
            tmp_path / "study",
            model=toy,
            embedder=toy_embedder,
            server=faulty.url,
            server_model="sage",
            scorer="judge",
            progress=reports.append,
        )

    def times_rated():
        faulty.drain()
        return sum("the answer is big?" in text for text in faulty.answered)

    with open_studio(OLD_KEY) as studio:
        studio.import_file(labels_file)
        with pytest.raises(StudioError, match=f"403.*{KEY_VARIABLE}"):
            studio.score()
    assert times_rated() == JUDGE_CHUNK
    sent_to_worker.clear()

    with open_studio(NEW_KEY) as studio:
        feature_set = studio.discover()
        answer = studio.generate("Ada", "Tea?")
        studio.report(tmp_path / "report.html")
    assert len(sent_to_worker) == RESPONSES - JUDGE_CHUNK
    assert times_rated() == RESPONSES
    assert "proposed by sage (served)" in feature_set.notes[0]
    assert "fails the check" in " ".join(feature_set.notes)
    assert any(report.stage.startswith("Sending the server about ") for report in reports)
    assert answer.text == "Boil the kettle first."
    assert (answer.model, answer.device) == ("sage (served)", "a model server")

    assert faulty.keys == {f"Bearer {OLD_KEY}", f"Bearer {NEW_KEY}"}
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    for secret in (OLD_KEY, NEW_KEY, faulty.url):
        assert secret.encode() not in kept
