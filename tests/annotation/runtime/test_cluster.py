"""A real local Ray cluster with two worker nodes."""

import os
import shutil
import socket
import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from annotation import Studio, importing
from annotation.answering import tuning_jobs
from annotation.runtime.options import Options
from annotation.workspace import Workspace
from fast_core.data import Row, ask, silent
from fast_core.errors import StudioError
from fast_core.features import catalogue
from fast_core.scoring.measured import MEASURED
from storage import features

pytestmark = pytest.mark.xdist_group("cluster")

# Read when Ray is imported. The second keeps it on loopback.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
cluster_utils = pytest.importorskip("ray.cluster_utils", reason="needs the ray extra")

NODE = {
    "object_store_memory": 100 * 2**20,
    "node_ip_address": "127.0.0.1",
    "num_gpus": 0,
    "resources": {"TPU": 0},
}


@pytest.fixture(scope="module")
def cluster(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
        # Even with the dashboard and usage statistics off, this process asks cloud metadata hosts
        # where it is running.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        head = NODE | {"num_cpus": 0, "include_dashboard": False}
        cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
        try:
            assert "dashboard" not in cluster.head_node.all_processes
            for _ in range(2):
                cluster.add_node(num_cpus=1, **NODE)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def unscored(workspace, toy, tmp_path_factory):
    """The folder of a study with 64 responses, two people, and five features that the toy rates."""
    rows = []
    for question in range(16):
        responses = tuple(f"Answer {i} to {question}. " * (i + 1) for i in range(4))
        rows.append(Row(ask(f"{question}?"), responses, "Ada", "pick", 0))
        rows.append(Row(ask(f"{question}?"), responses, "Bo", "pick", 3))
    judged = [replace(feature, scorer="judge", model=toy) for feature in catalogue("")[:5]]
    with closing(workspace(tmp_path_factory.mktemp("unscored"))) as space:
        importing.add_rows(space, rows)
        features.save(space.study, [MEASURED[0], *judged], [])
    return space.study.folder


@pytest.fixture(scope="module")
def options(toy, toy_embedder):
    return Options(model=toy, embedder=toy_embedder)


@pytest.fixture(scope="module")
def on_cluster(cluster, unscored, options, tmp_path_factory):
    folder = shutil.copytree(unscored, tmp_path_factory.mktemp("cluster") / "study")
    with closing(Workspace(folder, replace(options, ray=cluster.address))) as space:
        yield space


@dataclass(frozen=True)
class Outcome:
    scores: np.ndarray
    adapters: list[dict[str, np.ndarray]]
    answer: str
    log: str


def score_tune_and_answer(space, while_tuning=None):
    study = space.study
    client = space.client()
    scores = space.analyse(client).scored.scores
    everybody = [study.person_named("Ada"), study.person_named("Bo")]
    jobs = [tuning_jobs.start(space, client, person, "quick") for person in everybody]
    if while_tuning:
        while_tuning(space.host.worker, jobs)
    folders = [job.follow(silent).folder for job in jobs]
    answer = Studio.within(space).generate("Ada", "Tea?", "adapter")
    assert study.value("SELECT count(*) FROM scores") == 64 * 6
    assert study.value("SELECT count(*) FROM adapters") == 2
    return Outcome(
        scores=scores,
        adapters=[load_file(f"{folder}/adapter_model.safetensors") for folder in folders],
        answer=answer.text,
        log="".join(study.job_log(job.id).read_text() for job in jobs),
    )


def kill_a_busy_actor(worker, jobs):
    import ray

    assert worker.width == 2
    actor = worker._seats[0].actor
    process = psutil.Process(ray.get(actor.__ray_call__.remote(lambda _: os.getpid())))
    while [seat.calls for seat in worker._seats] != [1, 1]:
        assert not jobs[0].outcome.done()
        time.sleep(0.005)
    process.kill()


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(
    on_cluster, unscored, open_space, options, tmp_path
):
    copy = shutil.copytree(unscored, tmp_path / "study")
    local = score_tune_and_answer(open_space(copy, options))
    spread = score_tune_and_answer(on_cluster, while_tuning=kill_a_busy_actor)
    assert spread.scores == pytest.approx(local.scores, abs=1e-4)
    for local_weights, spread_weights in zip(local.adapters, spread.adapters, strict=True):
        assert spread_weights.keys() == local_weights.keys()
        for name, weights in local_weights.items():
            assert np.allclose(weights, spread_weights[name], atol=2e-3)
    assert spread.answer == local.answer
    assert "A Ray worker was lost" in spread.log


def test_progress_keeps_its_fields_through_a_cluster(on_cluster, check_progress_in):
    check_progress_in(on_cluster, "Ada")


def test_a_cluster_that_is_not_there_is_named_and_no_study_is_made(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = Options(ray=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(StudioError, match="Could not reach a Ray cluster"):
            Workspace(tmp_path / "study", options, create=True)
    assert not (tmp_path / "study").exists()
