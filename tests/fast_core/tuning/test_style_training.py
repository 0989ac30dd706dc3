import numpy as np
import pytest
from safetensors.numpy import load_file

from fast_core.data import Response, ask, silent
from fast_core.tuning import style_model
from fast_core.tuning.style_model import TrainingSet

PROMPT = ask("Say something.")
TEXTS = {1.0: "yes yes yes yes", -1.0: "no no no no"}


@pytest.fixture(scope="module")
def training_set(toy):
    """One prompt with two answers, which only the feature tells apart."""
    responses = [Response(PROMPT, text) for text in TEXTS.values()]
    return TrainingSet(toy, (1,), responses, np.array([[score] for score in TEXTS]), epochs=40)


@pytest.fixture(scope="module")
def teach(toy_model, training_set):
    from fast_core.tuning import style_training

    return lambda steps, start, end: style_training.train(
        toy_model, training_set, steps, start, end, silent
    )


@pytest.fixture(scope="module")
def trained(teach, training_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    teach(range(training_set.steps), None, folder)
    return folder


def test_each_folded_adapter_prefers_the_answer_with_its_own_score(toy_model, trained, tmp_path):
    from fast_core.tuning import training

    answers = tuple(toy_model.encode(text) for text in TEXTS.values())
    example = training.Example(toy_model.encode_prompt(PROMPT), answers)

    def lead_of_yes(score):
        style_model.fold(trained, toy_model.name, np.array([score]), tmp_path)
        adapter = toy_model.load_adapter(tmp_path)
        [[yes, no]] = training.evaluate(toy_model, adapter, [example])
        toy_model.drop_adapter(adapter)
        return float(yes.log_probs.mean() - no.log_probs.mean())

    assert lead_of_yes(1.0) > 0 > lead_of_yes(-1.0)


def test_teaching_in_two_stretches_gives_what_one_gives(teach, training_set, trained, tmp_path):
    teach(range(7), None, tmp_path / "first")
    teach(range(7, training_set.steps), tmp_path / "first", tmp_path / "second")
    whole = load_file(trained / style_model.WEIGHTS_FILE)
    resumed = load_file(tmp_path / "second" / style_model.WEIGHTS_FILE)
    assert resumed.keys() == whole.keys()
    for name, weights in whole.items():
        np.testing.assert_allclose(resumed[name], weights, atol=1e-6)
