"""Real studies, real models. One study is prepared once, and each test works on its own copy."""

import gc
import json
import math
import os
import platform
import select
import shutil
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from filelock import FileLock
from threadpoolctl import threadpool_limits

from annotation import importing
from annotation.answering import answers, candidates
from annotation.labelling import people
from annotation.labelling.queues import Vote
from annotation.runtime.options import Options
from annotation.runtime.worker import Worker
from annotation.workspace import Workspace
from benchmarks.instruments.studies import store_click
from fast_core.data import Decoding
from fast_core.tuning import style_model
from fast_core.tuning.presets import PRESETS
from storage.answers import Candidate, replace_candidates

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIONS = Options(MODEL, scorer="embedding", discovery="catalogue")  # The same with a GPU.

# Model-written, as sentences: an answer to each of the first unseen everyday questions.
PREPARED_ANSWERS = json.loads(Path(__file__).with_name("prepared_answers.json").read_text())

PROCESSES = os.environ.get("PYTEST_XDIST_WORKER_COUNT")
if PROCESSES:  # Torch crawls when its threads outnumber the cores.
    os.environ["OMP_NUM_THREADS"] = str(max(os.cpu_count() // int(PROCESSES), 1))

gc.set_threshold(50_000)  # Or a fifth of the time to import torch and Gradio goes on collecting.

# Newer processors would run in bf16, whose rounding tips the random models' tokens.
if platform.machine() == "x86_64":
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"

# Each starts a worker, loads torch or a model, serves the app, opens a browser or reads a data set.
SLOW_FIXTURES = {
    "backend",
    "browser",
    "cluster",
    "lent_worker",
    "models",
    "prepared",
    "serve",
    "serving",
    "shared",
    "toy",
}
SLOW_PATHS = [
    "browser",
    "test_defaults.py",
    "test_faults.py",
    "test_packaging.py",
    "promises",
    "annotation/api",
    "annotation/learning/test_content.py",
    "annotation/operations/test_kit.py",
    "annotation/operations/test_report.py",
    # These make many studies, at a second or more each.
    "annotation/labelling/test_rules.py",
    "annotation/operations/test_editing.py",
    "annotation/test_notebook.py",
    "storage/test_backups.py",
    "storage/test_read_only.py",
    # These take seconds to import, for Gradio, Ray or torch.
    "annotation/pages/test_access.py",
    "annotation/runtime/test_cluster.py",
    "fast_core/comparison/test_algorithms.py",
    "fast_core/comparison/test_methods.py",
    "fast_core/comparison/test_reward_model.py",
    "fast_core/models/test_architectures.py",
    "fast_core/models/test_decoder.py",
    "fast_core/models/test_device.py",
    "fast_core/models/test_llama_cpp.py",
    "fast_core/models/test_packing.py",
    "fast_core/models/test_sampling.py",
    "fast_core/models/test_threads.py",
    "fast_core/scoring/test_local_backend.py",
    "fast_core/tuning/test_generation.py",
    "fast_core/tuning/test_losses.py",
    "fast_core/tuning/test_rft.py",
    "fast_core/tuning/test_training.py",
]


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs a model, the served app, Ray or a browser")


def is_slow_path(path):
    return any(path.is_relative_to(Path(__file__).parent / name) for name in SLOW_PATHS)


def pytest_ignore_collect(collection_path, config):
    """Spare the quick selection the imports of what it leaves out."""
    if config.getoption("markexpr") == "not slow" and is_slow_path(collection_path):
        return True
    return None


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or is_slow_path(item.path):
            item.add_marker(pytest.mark.slow)
    # The longest test starts first, so that the other process is not left idle at the end.
    items.sort(key=lambda item: item.path.name != "test_defaults.py")


class KeptWorker(Worker):
    """A real model worker that outlives the studies which use it, as starting one takes seconds."""

    def close(self):
        pass

    def stop(self):
        super().close()


@pytest.fixture(scope="session", autouse=True)
def small_runs():
    """The real code paths, on fewer and shorter samples."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1, "blas"):
        short = replace(PRESETS["quick"].decoding, max_tokens=24)
        patch.setitem(PRESETS, "quick", replace(PRESETS["quick"], prompts=4, decoding=short))
        patch.setattr(candidates, "PROMPTS", len(PREPARED_ANSWERS))
        patch.setattr(answers, "DECODING", Decoding(max_tokens=40))
        patch.setattr(
            style_model, "FEWEST_RESPONSES", 1_000
        )  # Or all tuning would teach one first.
        yield


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared")
    return folder


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A tiny chat model with random weights, for tests in which the text need make no sense."""
    from benchmarks import random_models

    folder = tmp_path_factory.mktemp("toy")
    random_models.write_embedder(folder / "embedder")
    return random_models.write(folder, random_models.TOY)


@pytest.fixture(scope="session")
def kept_worker(tmp_path_factory):
    worker = KeptWorker(tmp_path_factory.mktemp("worker") / "worker.log")
    yield worker
    worker.stop()


@pytest.fixture
def lent_worker(kept_worker, monkeypatch):
    """Make `Studio` and the command line use the kept worker, where each would start its own."""
    monkeypatch.setattr("annotation.runtime.worker.Worker", lambda *_: kept_worker)


@pytest.fixture(scope="session")
def workspace(kept_worker):
    """workspace(folder, options) opens a study on the kept worker. The caller closes it."""

    def open_workspace(folder, options=OPTIONS):
        space = Workspace(folder, options, create=True)
        space.host.worker = kept_worker
        return space

    return open_workspace


def write_candidates(space):
    """Stand in for a demo's preparation, with a model that follows hints on length alone."""
    client = space.client()
    scored = space.analyse(client).scored
    [length] = [feature for feature in scored.features if feature.measure == "length"]
    prompts = candidates.choose_prompts(space.study.questionnaire, 0)
    written = []
    for prompt, sentences in zip(prompts, PREPARED_ANSWERS, strict=True):
        for hint in candidates.hints(scored):
            text = " ".join(sentences[: {length.low: 1, length.high: 6}.get(hint, 3)])
            written.append(Candidate(prompt, text, True, hint, MODEL, client.device_of(MODEL)))
    replace_candidates(space.study, written)
    space.analyse(client)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, small_runs, workspace):
    """The built-in questionnaire, discovered, scored and given candidates."""
    root = tmp_path_factory.getbasetemp().parent if PROCESSES else tmp_path_factory.getbasetemp()
    with FileLock(root / "prepared.lock"):  # The processes of one run share it.
        if not (root / "prepared").exists():
            with closing(workspace(root / "preparing")) as space:
                importing.add_everyday(space)
                write_candidates(space)
                space.study.change_settings(repeat_every=0, check_every=0)
            (root / "preparing").rename(root / "prepared")
    return root / "prepared"


@pytest.fixture
def folder(prepared, tmp_path):
    return Path(shutil.copytree(prepared, tmp_path / "study"))


@pytest.fixture
def open_space(workspace):
    """open_space(folder, options) opens a study until the test ends."""
    with ExitStack() as opened:
        yield lambda *arguments: opened.enter_context(closing(workspace(*arguments)))


@pytest.fixture
def space(open_space, folder):
    space = open_space(folder)
    space.analyse(space.client())
    return space


@pytest.fixture
def empty(open_space, tmp_path):
    return open_space(tmp_path / "empty")


@pytest.fixture(scope="session")
def label():
    """label(space, name or person, count, taste) picks the text that `taste` rates highest."""

    def click(space, who, count, taste=len, seconds=5.0):
        person = people.join(space.study, who) if isinstance(who, str) else who
        for _ in range(count):
            card = space.queues.screen(person).card
            presentation = card.presentation
            index = card.responses.index(max(card.responses, key=taste))
            vote = (presentation.id, presentation.turn, "pick", index, "", seconds)
            assert store_click(space.queues, person, Vote(*vote)) == "saved"
        return person

    return click


@pytest.fixture
def serve(request, monkeypatch):
    """serve(space) runs the real app on a free loopback port until the test ends."""
    from annotation.pages import address, server

    if "visit" not in request.fixturenames:  # Laying the pages out takes over a second.
        monkeypatch.setattr(server, "PAGES", {})

    with ExitStack() as running:

        def start(space, url=None, port=0, demo=False, origins=()):
            listener = running.enter_context(address.listen("127.0.0.1", port))
            local = address.local_url(*listener.getsockname())
            public = url(local) if url else local
            return running.enter_context(server.running(space, listener, public, demo, origins))

        start.stop = running.close
        yield start


class Faulty(ThreadingHTTPServer):
    """A model server on loopback that rates a text by its length, and can be made to misbehave.

    A fault is a status code, "slow", "dropped" or "half". A stream stops after its first piece
    with "dropped", "half" or "error", and before it with "silent".
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FaultyHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.lock = threading.Lock()
        self.faults = []  # One for each of the next requests,
        self.then = None  # and this for all after them.
        self.log_probs = "given"  # Or "ignored", or "refused".
        self.streams = "given"  # Or "ignored", "refused", or "uncounted" to refuse its options.
        self.pieces = [" Boil", " the", " kettle", " first.\n"]  # Of a streamed answer.
        self.go_on = threading.Event()  # While this is clear, a stream waits after its first piece.
        self.go_on.set()
        self.hung_up = threading.Semaphore(0)  # Counts the callers who left during that wait.
        self.rambles = False  # Whether it goes on writing during that wait.
        self.reader = None  # From a request's text to its whole reply, in place of the ratings.
        self.message = None  # The whole of every reply, such as a call of a tool.
        self.requests = []
        self.revoked_keys = set()
        self.keys = set()
        self.answered = []
        self.open = 0
        self.most_open = 0

    def drain(self):
        """Wait until every request that has arrived is in `answered`, or refused."""
        while self.open:
            time.sleep(0.01)


class FaultyHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        authorization = self.headers["authorization"]
        with server.lock:
            fault = server.faults.pop(0) if server.faults else server.then
            if authorization.removeprefix("Bearer ") in server.revoked_keys:
                fault = 403
            if request.get("logprobs") and server.log_probs == "refused":
                fault = 400
            if request.get("stream") and server.streams == "refused":
                fault = 400
            if request.get("stream_options") and server.streams == "uncounted":
                fault = 400
            server.requests.append(request)
            server.keys.add(authorization)
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        time.sleep(1.5 if fault == "slow" else 0.003)
        with server.lock:
            if fault in (None, "slow"):
                server.answered.append(request["messages"][-1]["content"])
            server.open -= 1

        body = json.dumps({"choices": [self.choice(request)]})
        if isinstance(fault, int):
            self.send(fault, json.dumps({"error": {"message": f"No, {authorization}"}}))
        elif request.get("stream") and server.streams != "ignored":
            with suppress(OSError):
                self.stream(request, fault)
        elif fault == "dropped":
            self.send(200, body[:20], length=len(body))
        elif fault == "half":
            self.send(200, body[:20])
        else:
            self.send(200, body)

    def stream(self, request, fault):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        if fault == "dropped":
            self.send_header("content-length", 10_000)
        self.end_headers()
        self.event(choices=[{"delta": {"role": "assistant"}}])
        if fault == "silent":
            return
        first, *rest = pieces = self.server.pieces[: request["max_tokens"]]
        self.event(choices=[{"delta": {"content": first}}])
        while not self.server.go_on.is_set():
            if select.select([self.connection], [], [], 0.01)[0]:  # Only its closing is to come.
                self.server.hung_up.release()
                return
            if self.server.rambles:
                with suppress(OSError):
                    self.event(choices=[{"delta": {"content": " and"}}])
        if fault == "error":
            self.event(error={"message": f"Out of memory, {self.headers['authorization']}"})
        if fault in ("dropped", "half", "error"):
            return
        for piece in rest:
            self.event(choices=[{"delta": {"content": piece}}])
        reason = "stop" if pieces == self.server.pieces else "length"
        self.event(choices=[{"delta": {}, "finish_reason": reason}])
        if request.get("stream_options"):
            self.event(choices=[], usage={"completion_tokens": 2 * len(pieces)})
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, **chunk):
        self.wfile.write(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())

    def choice(self, request):
        text = request["messages"][-1]["content"]
        if self.server.message:
            return {"message": self.server.message, "finish_reason": "tool_calls"}
        if self.server.reader:
            message = {"role": "assistant", "content": self.server.reader(text)}
            return {"message": message, "finish_reason": "stop"}
        answer = text.partition("Answer:")[2].partition("Rate the")[0]
        digit = 1 + min(len(answer) // 100, 4)
        content = f"Rating: {digit}"
        if "attitudes" in text:
            content = "This text is big."
        choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        if request.get("logprobs") and self.server.log_probs == "given":
            likeliest = [
                {"token": f" {digit}", "logprob": math.log(0.6)},
                {"token": "3", "logprob": math.log(0.2)},
                {"token": "x", "logprob": math.log(0.2)},
            ]
            opening = {"token": "Rating:", "logprob": 0, "top_logprobs": []}
            choice["logprobs"] = {"content": [opening, likeliest[0] | {"top_logprobs": likeliest}]}
        return choice

    def send(self, status, body, length=None):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("retry-after-ms", 5)
            self.send_header("content-length", length or len(body))
            self.end_headers()
            self.wfile.write(body.encode())


@pytest.fixture
def faulty():
    with Faulty() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.go_on.set()
        server.shutdown()
