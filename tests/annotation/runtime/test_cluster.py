"""A real local Ray cluster with two worker nodes."""

import os
import shutil
import socket
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from annotation.answering import adapters, answers
from annotation.labelling import people
from annotation.learning import steps
from annotation.operations import transfer
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from fast_core.data import Row, ask, silent
from fast_core.errors import StudioError
from fast_core.features import catalogue
from fast_core.scoring.measured import MEASURED
from storage import features

# Read when Ray is imported. The second keeps it on loopback.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
cluster_utils = pytest.importorskip("ray.cluster_utils", reason="needs the ray extra")


@pytest.fixture
def address(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    # Even with the dashboard and usage statistics off, this process asks cloud metadata hosts where it is running.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    node = {
        "object_store_memory": 100 * 2**20,
        "node_ip_address": "127.0.0.1",
        "num_gpus": 0,
        "resources": {"TPU": 0},
    }
    cluster = cluster_utils.Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False} | node
    )
    try:
        assert "dashboard" not in cluster.head_node.all_processes
        for _ in range(2):
            cluster.add_node(num_cpus=1, **node)
        yield cluster.address
    finally:
        cluster.shutdown()


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(
    address, toy, empty, tmp_path
):
    texts = [[f"Answer {j} to {i}. " * (j + 1) for j in range(4)] for i in range(16)]
    rows = [
        Row(ask(f"{i}?"), tuple(own), name, "pick", j)
        for i, own in enumerate(texts)
        for name, j in (("A", 0), ("B", 3))
    ]
    transfer.add_rows(empty, rows)
    features.save(
        empty.study,
        [MEASURED[0], *(replace(f, scorer="judge", model=toy) for f in catalogue("")[:5])],
        [],
    )
    empty.close()

    def run(name, ray=None, meanwhile=lambda space, jobs: None):
        with closing(
            Workspace(shutil.copytree(empty.study.folder, tmp_path / name), Options(toy, ray=ray))
        ) as space:
            work, everybody = space.work(), [people.find(space, name) for name in "AB"]
            scores = steps.analyse(work).scored.scores
            jobs = [adapters.start(work, person, "quick") for person in everybody]
            meanwhile(space, jobs)
            weights = [
                load_file(f"{job.follow(silent).folder}/adapter_model.safetensors") for job in jobs
            ]
            text = answers.write(work, space.analysis, everybody[0], ask("Tea?"), "adapter")[0].text
            counts = (
                space.study.rows("SELECT count(*) FROM scores"),
                space.study.rows("SELECT count(*) FROM adapters"),
            )
            logs = "".join(space.study.job_log(job.id).read_text() for job in jobs)
            return scores, weights, text, counts, logs

    def kill_one(space, jobs):
        import ray

        assert space.worker.width == 2
        actor = space.worker._seats[0].actor
        holder = psutil.Process(ray.get(actor.__ray_call__.remote(lambda _: os.getpid())))
        while [seat.calls for seat in space.worker._seats] != [1, 1]:
            assert not jobs[0].outcome.done()
            time.sleep(0.005)
        holder.kill()

    local, spread = run("local"), run("ray", address, kill_one)
    assert spread[0] == pytest.approx(local[0], abs=1e-4)
    for ours, theirs in zip(local[1], spread[1], strict=True):
        assert all(np.allclose(ours[name], theirs[name], atol=2e-3) for name in ours)
    assert spread[2:4] == local[2:4] and local[3] == ([(64 * 6,)], [(2,)])
    assert "A Ray worker was lost" in spread[4]


def test_a_cluster_that_is_not_there_is_named_and_no_study_is_made(tmp_path):
    with (
        socket.socket() as closed,
        pytest.raises(StudioError, match="Could not reach a Ray cluster"),
    ):
        closed.bind(("127.0.0.1", 0))
        Workspace(
            tmp_path / "study", Options(ray=f"127.0.0.1:{closed.getsockname()[1]}"), create=True
        )
    assert not (tmp_path / "study").exists()
