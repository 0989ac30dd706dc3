"""Have this checkout write a study, and record what it then says: `make_study.py VERSION`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx

HERE = Path(__file__).resolve().parent
APP = [sys.executable, str(HERE.parents[2] / "app.py")]
MODELS = ["--model", "fast-studio-tests/chat", "--embedder", "fast-studio-tests/embedder"]
TABLES = ["labels", "preferences", "questions", "features", "scores", "weights"]
PROMPT = "How do I make tea?"
# The base model answers this otherwise.
CHAT_REQUEST = {
    "model": "Ada",
    "messages": [{"role": "user", "content": "How do I boil an egg?"}],
    "temperature": 0,
    "fast_studio": {"route": "adapter"},
}
BENCHMARK = ["--preset", "smoke", "--methods", "farm", "rm-lora", "zero-shot", "sft"]
ODD_ROWS = [
    {
        "annotator": "Zoë",
        "prompt": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Name a tree."},
        ],
        "responses": ["Oak.", "=Elm ✓", " Ash.\r\n"],
        "chosen_index": 2,
        "group": "trees",
        "comment": "Ünïcode ✓",
    },
    {"annotator": "Zoë", "prompt": "Name a bird.", "responses": ["Wren.", ""], "choice": "a"},
    {"annotator": "Zoë", "prompt": "Name a bird.", "responses": ["Wren.", ""], "choice": "tie"},
]


def run(*words):
    done = subprocess.run([*APP, *words, *MODELS], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.removesuffix("\n")


@contextmanager
def serving():
    with subprocess.Popen([*APP, "--port", "0", *MODELS], stdout=subprocess.PIPE, text=True) as app:
        try:
            yield app.stdout.readline().split()[-1], app.stdout.readline().split()[-1]
        finally:
            app.terminate()


def join_and_label(url):
    """Returns the person's own link. These routes are internal, so a release may need others."""
    with httpx.Client(base_url=url, timeout=60) as browser:
        page = browser.post("api/join", json={"name": "Cy", "worker_id": "w-17"}).json()["html"]
        for choice in ["pick", "tie", "pick", "both_bad", "skip", "pick"]:
            showing, turn = re.search(r'data-showing="(\d+)" data-turn="(\d+)"', page).groups()
            vote = {"showing": showing, "turn": turn, "choice": choice, "seconds": 4.5}
            vote["chosen_index"] = 1 if choice == "pick" else None
            page = browser.post("api/vote", json=vote).raise_for_status().json()["html"]
    return re.search(r"/enter/[\w-]+", page)[0]


def chat_reply(url, key):
    headers = {"authorization": f"Bearer {key}"}
    reply = httpx.post(f"{url}v1/chat/completions", json=CHAT_REQUEST, headers=headers, timeout=300)
    return reply.json()["choices"][0]["message"]["content"]


def main(out):
    out.mkdir()
    shutil.unpack_archive(HERE / "models.zip", "hub")
    os.environ.update(HF_HUB_CACHE=str(Path("hub").resolve()), HF_HUB_OFFLINE="1")
    os.environ.update(CUDA_VISIBLE_DEVICES="", ATEN_CPU_CAPABILITY="avx2")  # As the tests run.
    Path("odd.json").write_text(json.dumps(ODD_ROWS))
    run("import", str(HERE.parent / "labels.jsonl"))
    run("import", "odd.json")
    with serving() as (url, researcher):
        said = {
            "researcher_link": re.search(r"/enter/.*", researcher)[0],
            "own_link": join_and_label(url),
            "key": run("key"),
            "prompt": PROMPT,
        }
        run("fit")
        run("tune", "Ada")
        run("download", "Ada", str(out / "adapter.zip"))
        said["chat_request"] = CHAT_REQUEST
        said["chat_reply"] = chat_reply(url, said["key"])
        said["profile"] = json.loads(run("profile", "Ada", "--json"))
        run("benchmark", *BENCHMARK)
        said["benchmark_flags"] = BENCHMARK
        said["benchmark"] = json.loads(Path("benchmark-results/results.json").read_text())
        for table in TABLES:
            run("export", f"{table}.json", "--table", table)
            said[table] = json.loads(Path(f"{table}.json").read_text("utf-8"))
    # Libraries' warnings name their own files.
    Path("study/study.files/logs/worker.log").write_text("")
    run("backup", str(out / "backup.zip"))
    shutil.make_archive(str(out / "study"), "zip", "study")
    Path("said.json").write_text(json.dumps(said, indent=1))
    shutil.make_archive(str(out / "said"), "zip", ".", "said.json")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(HERE / sys.argv[1])
