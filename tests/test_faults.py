"""Each fault ends with every acknowledged label present, and a study that opens."""

import functools
import json
import random
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from huggingface_hub import try_to_load_from_cache

from annotation import Studio
from annotation.answering import adapters, tuning_jobs
from benchmarks import chores, kills, room
from benchmarks.hazards import Kill
from fast_core.data import silent
from fast_core.errors import StudioError
from storage import backups
from storage.study import ADAPTERS, BACKUPS, LOGS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAGS = ("--model", MODEL, "--discovery", "catalogue")
on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="sets another process's resource limits"
)


def test_the_server_is_killed_while_people_vote(folder):
    assert kills.while_voting(folder, Kill(), 2, random.Random(0), *FLAGS) > 1


def test_an_import_its_undoing_an_erasure_and_a_migration_are_each_all_or_nothing(tmp_path):
    every = chores.prepare(tmp_path, rows=2_000)
    for name in ("importing", "undoing an import", "erasing", "migrating"):
        left = kills.interrupt(every[name], tmp_path / "study", Kill(), 2, random.Random(0))
        assert left.total() == 2
    restored = backups.restore(tmp_path / "study" / BACKUPS / "format-1.zip", tmp_path / "restored")
    assert restored.labels == every["migrating"].labels_after


def test_a_stop_with_pages_open_logs_no_error_and_a_command_hears_why(folder):
    with room.app(folder, *FLAGS) as app, httpx.Client(base_url=app.url) as page:
        stop_once = functools.cache(app.process.terminate)
        with page.stream("GET", "gradio_api/heartbeat/page"):
            with pytest.raises(StudioError, match="The app stopped before this finished"):
                Studio(folder, progress=lambda _: stop_once()).teach()
            assert app.process.wait(60) == 0
    log = (folder / LOGS / "app.log").read_text()
    assert "Stopped." in log
    assert "ERROR" not in log


def vote_until_refused(annotator):
    for _ in range(5):
        reply = annotator.vote()
        if "error" in reply:
            return reply
    pytest.fail("The disk never filled.")


@on_linux
def test_the_disk_fills_the_annotator_is_told_and_labelling_resumes_once_there_is_room(folder):
    with room.app(folder, *FLAGS) as app:
        server = psutil.Process(app.process.pid)

        def limit_files_to(size):
            server.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

        ada = room.Annotator.join(app.url, "Ada")
        room.wait_for_features(app.url)
        for spare_bytes in (0, 150, 300, 450, 600):  # The disk fills at several points of a vote.
            assert ada.vote()["saved"]
            log_size = (folder / "study.duckdb.wal").stat().st_size
            limit_files_to(log_size + spare_bytes)
            reply = vote_until_refused(ada)
            if reply.get("saved"):
                assert reply["error"].startswith("Saved, but")
            else:
                assert reply["error"].startswith("Not saved: the study's disk")

            limit_files_to(log_size)  # Not even the health route's small probe fits.
            assert ada.client.get("api/health").status_code == 503
            limit_files_to(psutil.RLIM_INFINITY)
            assert "html" in ada.vote()
            assert ada.client.get("api/health").json()["status"] == "ok"
        app.process.kill()
    assert len(ada.acknowledged) >= 10
    assert room.lost_or_doubled(folder, ada.acknowledged) == []


def vote_and_hang_up(annotator, share_sent):
    """Send this share of a vote's body, and drop the connection before any reply."""
    body = json.dumps(annotator.ballot())
    [(cookie, secret)] = annotator.client.cookies.items()
    lines = [
        "POST /api/vote HTTP/1.1",
        "Host: here",
        f"Cookie: {cookie}={secret}",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        "",
        body[: int(share_sent * len(body))],
    ]
    address = urlsplit(str(annotator.client.base_url))
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall("\r\n".join(lines).encode())


def test_a_vote_that_is_cut_off_or_sent_from_many_tabs_at_once_is_stored_once(space, serve):
    ada = room.Annotator.join(f"{serve(space).url}/", "Ada")
    for share_sent in (0.5, 1):
        vote_and_hang_up(ada, share_sent)
        assert ada.vote()["saved"]

    ballot = ada.ballot()

    def vote_for(side):
        return ada.client.post("api/vote", json=ballot | {"chosen_index": side}).json()

    with ThreadPoolExecutor(6) as tabs:
        replies = list(tabs.map(vote_for, [0, 1, 0, 1, 0, 1]))
    assert sum(reply["saved"] for reply in replies) == 3  # Those that agree with the first.
    assert len({reply["html"] for reply in replies}) == 1
    serve.stop()
    space.close()
    assert (
        room.lost_or_doubled(space.study.folder, [*ada.acknowledged, ballot["presentation"]]) == []
    )


def client_of(space, model):
    return replace(space.client(), options=replace(space.options, model=model))


@on_linux
def test_the_worker_runs_out_of_memory_labelling_goes_on_and_a_damaged_adapter_is_never_loaded(
    space, label, toy
):
    ada = label(space, "Ada", 5)
    labelled = 5
    toy_client = client_of(space, toy)
    tuning = tuning_jobs.start(space, toy_client, ada, "quick").follow(silent)

    if toy_client.machine.device == "cpu":
        # The worker may hold this model already, but not under its folder's name.
        unloaded = str(Path(try_to_load_from_cache(MODEL, "config.json")).parent)
        process = space.host.worker._process
        worker = psutil.Process(process.pid)
        limit = worker.memory_info().vms + 50 * 2**20
        worker.rlimit(psutil.RLIMIT_AS, (limit, limit))
        try:
            job = tuning_jobs.start(space, client_of(space, unloaded), ada, "quick")
            label(space, ada, 2)
            labelled += 2
            with pytest.raises(StudioError, match="memory"):
                job.follow(silent)
        finally:  # The next call starts a worker with no limit.
            process.kill()
            process.wait()
    assert adapters.latest(space.study, ada).folder == tuning.folder
    assert Studio.within(space).generate("Ada", "Tea?", "adapter").route == "adapter"

    [weights] = space.study.folder.glob(f"{ADAPTERS}/*/*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(StudioError, match="missing or damaged"):
        Studio.within(space).generate("Ada", "Tea?", "adapter")
    assert space.queues.screen(ada).done == labelled


def test_the_log_and_the_health_route_hold_no_secret_name_or_comment(space, serve):
    site = serve(space)
    ada = room.Annotator.join(f"{site.url}/", "Ada Private")
    [secret] = ada.client.cookies.values()
    ada.client.get(f"enter/{secret}")
    too_long = ada.ballot() | {"comment": "Private " * 999}
    assert ada.client.post("api/vote", json=too_long).status_code == 400

    health = httpx.get(f"{site.url}/api/health").raise_for_status().text
    log = (space.study.folder / LOGS / "app.log").read_text()
    for line in ("Serving at", "joined.", "Refused /api/vote with 400"):
        assert line in log
    for private in (secret, site.command_key, "Private"):
        assert private not in health + log
