"""The app as it ships: a process of its own, with no flag, no stand-in and the default models.

The other tests shorten the work and use small models. This one downloads about 2 GB, once.
"""

import json
import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import httpx
import openai
from sklearn.metrics import roc_auc_score

from annotation import Studio
from benchmarks import room

APP = [sys.executable, str(Path(__file__).parents[1] / "app.py")]
# Model-written.
ANIMALS = ["Feed the goats", "Walk a dog", "Ride a horse", "Watch the owls", "Groom the cat"]
MUSIC = ["Play the piano", "Hear a choir", "Learn the drums", "Sing a ballad", "Tune a guitar"]
TIMES = ["at dawn", "after lunch", "on Sunday"]


def rows():
    """Ada always picks the idea with an animal in it, and Bo the one with music."""
    for time, number, (name, index) in product(TIMES, range(5), [("Ada", 0), ("Bo", 1)]):
        yield {
            "prompt": f"What shall I do {time}? Idea {number}.",
            "responses": [f"{ANIMALS[number]} {time}.", f"{MUSIC[number]} {time}."],
            "annotator": name,
            "chosen_index": index,
        }


def test_from_an_import_to_a_named_taste_and_an_answer(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "ATEN" not in name}
    (tmp_path / "labels.json").write_text(json.dumps([*rows()]))
    subprocess.run([*APP, "import", "labels.json"], cwd=tmp_path, env=environment, check=True)

    with subprocess.Popen(
        [*APP, "--port", "0"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
    ) as app:
        try:
            [url] = re.findall(r"http://\S+", app.stdout.readline())
            assert room.Annotator.join(url, "Cy").vote()["saved"]  # While the models load.
            with Studio(tmp_path / "study") as studio:
                liking = studio.profile("Ada").likes[0]
                [feature] = [
                    one for one in studio.features().features if one.name == liking.feature
                ]
                scores = studio.table("scores")
                key = studio.key()
            http = httpx.Client(trust_env=False)
            client = openai.OpenAI(base_url=f"{url}v1", api_key=key, http_client=http)
            question = [{"role": "user", "content": "What is the capital of France?"}]
            reply = client.chat.completions.create(model="Ada", messages=question, max_tokens=20)
        finally:
            app.terminate()

    assert (feature.source, feature.scorer) == ("language model", "entailment")
    is_animal = scores["response"].str.startswith(tuple(ANIMALS))
    assert roc_auc_score(is_animal == liking.more, scores[f"score: {feature.name}"]) > 0.9
    assert "Paris" in reply.choices[0].message.content
    assert reply.fast_studio["route"] == "steered"
    assert liking.prefers.removeprefix("one ") in reply.fast_studio["caption"]
