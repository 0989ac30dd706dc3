import json
import socket

import psutil
import pytest

from benchmarks import room

ROW = {
    "annotator": "Zoë",
    "prompt": "Tea?",
    "response_a": "Yes, gladly, with milk.",
    "response_b": "No.",
    "choice": "a",
}


@pytest.mark.slow
def test_a_busy_port_leaves_no_study(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in run("--port", port, "--study", tmp_path / "study", status=1)
    assert not (tmp_path / "study").exists()


def test_commands_go_through_a_running_app_and_a_kill_loses_no_label(run, jsonl, folder, tmp_path):
    study = ("--study", folder)
    with room.app(folder, "--discovery", "catalogue") as app:
        assert "already being served" in run("serve", "--port", "0", *study, status=1)
        ada = room.Annotator.join(app.url, "Ada")
        for _ in range(3):
            assert ada.vote()["saved"]
        assert json.loads(run("profile", "Ada", "--json", *study))["labels"] == 3
        assert "1 label." in run("import", jsonl(ROW), *study)
        assert "nobody called" in run("profile", "Zed", *study, status=1)
        assert "Wrote 4 rows" in run("export", tmp_path / "live.csv", *study)
        run("score", *study)
        workers = psutil.Process(app.process.pid).children()
        app.process.kill()
        app.process.wait()

    assert workers
    _, unreaped = psutil.wait_procs(workers, timeout=20)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in unreaped)
    assert "Wrote 4 rows" in run("export", tmp_path / "after.csv", *study)
