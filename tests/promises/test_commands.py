"""Each command really runs, through a running app, and prints what programs read."""

import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from annotation import Studio

pytestmark = pytest.mark.xdist_group("promises-demo")

PROMPT = "How do I make tea?"
NUMBER = (int, float)
ESTIMATE = {"value": NUMBER, "low": NUMBER, "high": NUMBER}
WEIGHT = {
    "feature": str,
    "weight": NUMBER,
    "low": NUMBER,
    "high": NUMBER,
    "prefers": str,
    "question": str,
    "scorer": str,
    "source": str,
}
PROFILE = {
    "person": str,
    "labels": int,
    "method": str,
    "others": int,
    "feature_set": int,
    "scored_by": str,
    "verdict": str,
    "held_out": {
        "picks": int,
        "right": NUMBER,
        "longer_right": NUMBER,
        "random_picks": int,
        "random_right": NUMBER,
        "log_odds": NUMBER,
    },
    "weights": [WEIGHT],
}
ACCURACY = {
    "method": str,
    "labels": int,
    "accuracy": ESTIMATE,
    "log_loss": ESTIMATE,
    "over_longer": ESTIMATE,
}
EVALUATION = {
    "results": [ACCURACY],
    "people": int,
    "tested": int,
    "groups": int,
    "splits": int,
    "seed": int,
    "feature_set": int,
    "second_round": bool,
    "scored_by": str,
}
PREDICTION = {
    "annotator": str,
    "p_a": NUMBER,
    "chances": [NUMBER],
    "labels": int,
    "method": str,
    "scored_by": str,
    "cut": bool,
}
COST = {"parameters": int, "seconds": NUMBER, "gigabytes": NUMBER}
PREDICTED = ACCURACY | {"by_person": {"Ada": NUMBER}, "cost": COST}
RESULTS = {
    "facts": {
        "Preset": str,
        "Made": str,
        "Machine": str,
        "Language model": str,
        "Reward model": str,
        "Features": str,
        "Generators": str,
        "Predictors": str,
    },
    "notes": [str],
    "predictions": [PREDICTED],
    "sweep": [PREDICTED],
    "generations": {
        "people": [str],
        "prompts": [str],
        "methods": [
            {
                "method": str,
                "by_rule": object,  # An estimate, or null where there is no trusted referee.
                "by_judge": object,
                "elo": object,
                "words": NUMBER,
                "finished": NUMBER,
                "warned": int,
                "cost": COST,
            }
        ],
        "referees": [{"name": str, "choices": int, "accuracy": ESTIMATE, "trusted": bool}],
        "matrices": [{"referee": str, "adapters": [str], "people": [str], "wins": [[NUMBER]]}],
        "outputs": [{"method": str, "person": str, "answers": [str], "tuned": object}],
    },
}
ROUND = {
    "number": int,
    "reward": NUMBER,
    "words": NUMBER,
    "finished": NUMBER,
    "winners_reward": object,
    "repetition": NUMBER,
    "closeness": NUMBER,
    "drift": NUMBER,
}
TUNED = {
    "rounds": [ROUND],
    "prompts": int,
    "cut": int,
    "kept": int,
    "held_out": int,
    "warnings": list,
    "distilled": int,
}
ORIGIN = {"feature_set": int, "scored_by": str}
TABLES = {
    "labels": {
        "annotator": str,
        "prompt": str,
        "response_a": str,
        "response_b": str,
        "choice": str,
    },
    "questions": {"prompt": str, "responses": [str]},
    "features": {
        "name": str,
        "question": str,
        "low": str,
        "high": str,
        "scorer": str,
        "source": str,
        "model": str,
        "measure": str,
        "low_examples": list,
        "high_examples": list,
        **ORIGIN,
    },
    "scores": {
        "prompt": str,
        "response": str,
        "written_by": object,
        "score: Length": NUMBER,
        **ORIGIN,
    },
    "weights": {
        "annotator": str,
        "labels": int,
        "method": str,
        "simulated": bool,
        "excluded": bool,
        **WEIGHT,
        **ORIGIN,
    },
}


def assert_shape(value, shape, where="top"):
    """A dict gives the least keys, a list the shape of its one or more items, the rest a type."""
    if isinstance(shape, dict):
        assert shape.keys() <= value.keys(), where
        for key, inner in shape.items():
            assert_shape(value[key], inner, f"{where}.{key}")
    elif isinstance(shape, list):
        assert isinstance(value, list) and value, where
        for item in value:
            assert_shape(item, shape[0], f"{where}[]")
    else:
        assert isinstance(value, shape), where


@pytest.fixture
def run(command, demo, tmp_path, monkeypatch):
    """The app is in another folder, so this also shows that a relative path is the caller's."""
    monkeypatch.chdir(tmp_path)
    return lambda *words, status=0: command(*words, "--study", demo.study, status=status)


def write_rows(rows):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "rows.jsonl"


@pytest.mark.parametrize("table", TABLES)
def test_export_keeps_its_columns(exported, demo, table):
    assert_shape(exported(demo.study, table), [TABLES[table]])


def test_a_demo_has_simulated_people_whose_labels_are_not_exported(exported, demo):
    assert any(row["simulated"] for row in exported(demo.study, "weights"))
    assert {row["annotator"] for row in exported(demo.study)} == {"Ada", "Ben"}


def test_profile(run):
    profile = json.loads(run("profile", "Ada", "--json").out)
    assert_shape(profile, PROFILE)
    assert (profile["person"], profile["labels"], profile["method"]) == ("Ada", 30, "bayesian")
    [length] = [weight for weight in profile["weights"] if weight["feature"] == "Length"]
    assert length["low"] < length["weight"] < min(length["high"], 0)
    assert "Length" in run("profile", "Ada").out


def test_evaluate(run, demo, assert_fields):
    evaluation = json.loads(run("evaluate", "--json").out)
    assert_shape(evaluation, EVALUATION)
    assert evaluation["people"] == 2
    longer = [row["accuracy"] for row in evaluation["results"] if "longer" in row["method"]]
    assert longer[0]["value"] == pytest.approx(0.5, abs=0.1)  # Ben picks it, and Ada never does.
    with Studio(demo.study) as studio:
        assert_fields(studio.evaluate(), evaluation)


def test_population(run):
    findings = json.loads(run("population", "--json").out)
    assert (findings["people"], findings["labels"]) == (2, 60)
    [length] = [row["mean"] for row in findings["features"] if row["feature"] == "Length"]
    assert length["low"] < 0 < length["high"]  # Ada and Ben cancel out.


def test_prompt_words_the_persons_taste(run):
    [length] = [
        weight
        for weight in json.loads(run("profile", "Ada", "--json").out)["weights"]
        if weight["feature"] == "Length"
    ]
    assert length["prefers"] in run("prompt", "Ada").out
    assert length["prefers"] not in run("prompt", "Ben").out


def test_predict_prints_a_line_for_each_row_and_stores_no_label(run, exported, demo):
    long = "It is advisable to proceed methodically. Warm the pot, and afterwards steep the leaves."
    pair = {"prompt": PROMPT, "response_a": "Steep it.", "response_b": long, "choice": "b"}
    file = write_rows(pair | {"annotator": name} for name in ["Ben", "Ada", "Newcomer"])
    finished = run("predict", file)
    ben, ada, newcomer = map(json.loads, finished.out.splitlines())
    assert_shape([ben, ada, newcomer], [PREDICTION])
    assert ben["p_a"] < 0.5 < ada["p_a"]
    assert ada["chances"] == pytest.approx([ada["p_a"], 1 - ada["p_a"]])
    assert (ada["annotator"], ada["labels"], newcomer["labels"]) == ("Ada", 30, 0)
    assert "no labels" in finished.err
    assert len(exported(demo.study)) == 60
    run("predict", write_rows([pair | {"annotator": "Newcomer"}]), status=1)


def test_the_method_given_to_fit_becomes_the_studys(run):
    try:
        assert "paper" in run("fit", "--method", "paper").out
        run("fit")
        assert json.loads(run("profile", "Ben", "--json").out)["method"] == "paper"
    finally:
        run("fit", "--method", "bayesian")
    assert json.loads(run("profile", "Ben", "--json").out)["method"] == "bayesian"


def test_discover_and_score(run, exported, demo):
    assert "Length" in run("discover").out
    assert "Length" in run("discover", "--second-round").out
    assert f"{len(exported(demo.study, 'scores'))} responses" in run("score").out


def test_write_adds_responses_to_a_bare_prompt(run, exported, demo):
    run("import", write_rows([{"prompt": "How do I peel a pear?", "responses": ["Slowly."]}]))
    assert "1 prompt" in run("write").out
    [pear] = [row for row in exported(demo.study, "questions") if "pear" in row["prompt"]]
    assert pear["responses"][0] == "Slowly."
    assert len(pear["responses"]) > 2


@pytest.mark.parametrize("route", ["adapter", "steered", "best-of-n"])
def test_generate_prints_the_answer_alone(run, models, route):
    finished = run("generate", "Ada", PROMPT, "--route", route)
    assert finished.out.strip()
    assert models.chat in finished.err
    assert models.chat not in finished.out


def test_download_writes_a_peft_adapter_as_a_folder_or_a_zip_file(run, models):
    files = {"adapter_config.json", "adapter_model.safetensors", "README.md", "profile.json"}
    run("download", "Ada", "ada")
    assert files <= {file.name for file in Path("ada").iterdir()}
    config = json.loads(Path("ada/adapter_config.json").read_text())
    assert (config["peft_type"], config["base_model_name_or_path"]) == ("LORA", models.chat)
    assert_shape(
        json.loads(Path("ada/profile.json").read_text()),
        {
            "person": str,
            "labels": int,
            "method": str,
            "feature_set": int,
            "weights": [WEIGHT],
            "corrected_by_hand": bool,
            "tuning": TUNED | {"kept": ROUND, "model": str, "device": str, "preset": str},
        },
    )
    run("download", "Ada", "ada.zip")
    with zipfile.ZipFile("ada.zip") as zipped:
        assert {f"adapter/{name}" for name in files} <= set(zipped.namelist())
    run("download", "Ada", "ada", status=1)


def test_benchmark_writes_results_json(run, models):
    personas = {
        "Ada": {"description": "Likes it short.", "counts": {"words": -1}},
        "Ben": {"description": "Likes it long.", "counts": {"words": 1}},
    }
    Path("personas.json").write_text(json.dumps(personas))
    flags = ["--preset", "smoke", "--methods", "farm", "longer", "zero-shot", "rft-farm"]
    flags += ["--labels", 4, "--splits", 2, "--people", "Ada", "Ben"]
    flags += ["--judge", models.chat, "--personas", "personas.json"]
    assert run("benchmark", *flags).out
    run("benchmark", *flags, "--out", "elsewhere")
    for folder in ["benchmark-results", "elsewhere"]:
        results = json.loads(Path(folder, "results.json").read_text())
        assert_shape(results, RESULTS)
    measured = {(row["method"], row["labels"]) for row in results["predictions"]}
    assert measured == {("farm", 4), ("longer", 4)}
    generations = results["generations"]
    assert generations["people"] == ["Ada", "Ben"]
    assert_shape(generations["methods"][-1], {"by_rule": ESTIMATE})
    assert_shape(generations["outputs"][-1], {"tuned": TUNED})


def test_report_writes_one_html_file(run):
    run("report", "report.html")
    assert [file.name for file in Path().iterdir()] == ["report.html"]
    assert "Ada" in Path("report.html").read_text("utf-8")


def test_a_backup_of_a_running_app_restores(run, command, exported, demo):
    run("backup", "backup.zip")
    command("restore", "backup.zip", "--study", "copy")
    assert exported("copy") == exported(demo.study)
    command("download", "Ada", "ada", "--study", "copy")


def test_doctor(run, models):
    assert models.chat in run("doctor").out


def test_studio_goes_through_the_app_and_has_the_fields_of_the_json(
    run, demo, labels_file, assert_fields
):
    reports = []
    with Studio(demo.study, progress=reports.append) as studio:
        assert_fields(studio.profile("Ada"), json.loads(run("profile", "Ada", "--json").out))
        lines = run("predict", labels_file).out.splitlines()
        assert_fields(studio.predict(labels_file), [json.loads(line) for line in lines])
        assert studio.generate("Ben", PROMPT, "best-of-n").route == "best-of-n"
        assert studio.generate("Ben", "What is new?", "steered").route == "steered"
        assert studio.generate("Ben", "What is new?").text
    assert any(report.stage and report.done <= report.total for report in reports)


class ModelServer(BaseHTTPRequestHandler):
    """Answers every chat request with the model and the key that it was sent."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        text = f"{asked['model']} for {self.headers['authorization']}"
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


def test_a_model_server_is_named_by_two_flags_and_its_key_by_a_variable(run, monkeypatch):
    monkeypatch.setenv("FAST_STUDIO_SERVER_KEY", "sesame")
    with ThreadingHTTPServer(("127.0.0.1", 0), ModelServer) as server:
        threading.Thread(target=server.serve_forever).start()
        flags = ["--server", f"http://127.0.0.1:{server.server_port}/v1", "--server-model", "large"]
        try:
            answer = run("generate", "Ben", PROMPT, "--route", "steered", *flags).out
        finally:
            server.shutdown()
    assert answer == "large for Bearer sesame\n"
