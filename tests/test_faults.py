"""Each fault ends with every acknowledged label present, and a study that opens."""

import json
import random
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from annotation.answering import adapters, answers
from annotation.labelling import queues
from annotation.learning import steps
from benchmarks import kills, room
from fast_core.data import ask, silent
from fast_core.errors import StudioError

FLAGS = (
    "--model",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)  # Which wrote the pool, so no worker need start.
on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="sets another process's resource limits"
)


def test_the_server_is_killed_while_people_vote(folder):
    assert kills.while_voting(folder, 2, random.Random(0), *FLAGS) > 1


def test_an_import_is_killed(tmp_path):
    assert len(kills.while_importing(tmp_path, 2, random.Random(0))) == 2


def test_a_migration_is_killed(tmp_path):
    kills.while_migrating(tmp_path, 3, random.Random(0))
    assert (tmp_path / "migrating/backups/format-1.zip").exists()


@on_linux
def test_the_disk_fills_the_annotator_is_told_and_labelling_resumes_once_there_is_room(folder):
    with room.app(folder, *FLAGS) as app:
        ada, server = room.Annotator.join(app.url, "Ada"), psutil.Process(app.process.pid)
        room.wait_for_features(app.url)
        for spare in (
            0,
            150,
            300,
            450,
            600,
        ):  # So that the disk fills at different points of a vote's writes.
            assert ada.vote()["saved"]
            full = (folder / "study.duckdb.wal").stat().st_size + spare
            server.rlimit(psutil.RLIMIT_FSIZE, (full, psutil.RLIM_INFINITY))
            reply = next(reply for reply in (ada.vote() for _ in range(5)) if "error" in reply)
            assert reply["error"].startswith(
                "Saved, but" if reply.get("saved") else "Not saved: the study's disk"
            )
            server.rlimit(
                psutil.RLIMIT_FSIZE, (full - spare, psutil.RLIM_INFINITY)
            )  # No room for its small probe.
            assert ada.client.get("api/health").status_code == 503
            server.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
            assert "html" in ada.vote()
            assert ada.client.get("api/health").json()["status"] == "ok"
        app.process.kill()
    assert len(ada.acknowledged) >= 10 and room.lost_or_doubled(folder, ada.acknowledged) == []


def test_a_vote_that_is_cut_off_or_sent_from_many_tabs_at_once_is_stored_once(space, serve):
    site = serve(space)
    ada, address = room.Annotator.join(f"{site.url}/", "Ada"), urlsplit(site.url)
    for sent in (
        0.5,
        1,
    ):  # The connection drops halfway through the vote, and then before the reply.
        body, cookie = json.dumps(ada.ballot()), "=".join(*ada.client.cookies.items())
        head = f"Host: here\r\nCookie: {cookie}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        with socket.create_connection((address.hostname, address.port)) as line:
            line.sendall(
                f"POST /api/vote HTTP/1.1\r\n{head}\r\n\r\n{body[: int(sent * len(body))]}".encode()
            )
        assert ada.vote()["saved"]
    ballot = ada.ballot()
    with ThreadPoolExecutor(6) as tabs:
        replies = list(
            tabs.map(
                lambda i: ada.client.post("api/vote", json=ballot | {"chosen_index": i % 2}).json(),
                range(6),
            )
        )
    assert (
        sum(reply["saved"] for reply in replies) == 3
        and len({reply["html"] for reply in replies}) == 1
    )
    serve.stop()
    space.close()
    assert room.lost_or_doubled(space.study.folder, [*ada.acknowledged, ballot["showing"]]) == []


@on_linux
def test_the_worker_runs_out_of_memory_labelling_goes_on_and_a_damaged_adapter_is_never_loaded(
    space, label, toy
):
    space.options = replace(space.options, model=toy)
    ada, work = label(space, "Ada", 5), space.work()
    tuning = adapters.start(work, ada, "quick").follow(silent)
    if work.machine.device == "cpu":
        worker = psutil.Process(space.worker._process.pid)
        worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms + 50 * 2**20,) * 2)
        job = adapters.start(
            replace(work, options=replace(work.options, model=FLAGS[1])), ada, "quick"
        )
        label(space, ada, 2)
        with pytest.raises(StudioError, match="memory"):
            job.follow(silent)
        worker.kill()
        space.worker._process.wait()
    assert adapters.latest(space, ada).folder == tuning.folder
    assert answers.write(work, steps.analyse(work), ada, ask("Tea?"), None)[0].route == "adapter"

    [weights] = space.study.folder.glob("adapters/*/*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(StudioError, match="missing or damaged"):
        answers.write(work, space.analysis, ada, ask("Tea?"), None)
    assert queues.place(space, ada).done >= 5


def test_the_log_and_the_health_route_hold_no_secret_name_or_comment(space, serve):
    site = serve(space)
    ada = room.Annotator.join(f"{site.url}/", "Ada Private")
    [secret] = ada.client.cookies.values()
    ada.client.get(f"enter/{secret}")
    assert (
        ada.client.post("api/vote", json=ada.ballot() | {"comment": "Private " * 999}).status_code
        == 400
    )
    said = (
        httpx.get(f"{site.url}/api/health").text + (space.study.folder / "logs/app.log").read_text()
    )
    assert all(line in said for line in ("Serving at", "joined.", "Refused /api/vote with 400"))
    assert not any(word in said for word in (secret, site.command_key, "Private"))
