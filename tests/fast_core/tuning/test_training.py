import pytest
import torch

from fast_core.data import Decoding, Sample, ask
from fast_core.models import sampling
from fast_core.tuning import training

GREEDY = Decoding(max_tokens=16, temperature=0, repetition_penalty=1)


@pytest.mark.parametrize(
    ("sample", "longest", "ends"),
    [
        (Sample("They purr when calm.", finished=True), 50, True),
        (Sample("They purr when calm.", finished=False), 50, False),
        (Sample("They purr when calm.", finished=True), 3, False),
        (Sample("", finished=False), 50, True),
    ],
)
def test_an_answer_is_trained_to_end_only_where_it_ended(toy_model, sample, longest, ends):
    tokens = training.answer_tokens(toy_model, sample, longest)
    assert (tokens[-1] == toy_model.end_of_turn) == ends
    assert len(tokens) <= longest


def test_training_moves_only_the_adapter_even_when_interrupted_and_it_survives_saving(
    toy_model, tmp_path
):
    model = toy_model
    prompt = model.encode_prompt(ask("What is the password?"))

    def answer(adapter=None):
        [sample] = sampling.sample(model, [prompt], GREEDY, 0, adapter)
        return sample

    def interrupt(progress):
        if progress.done == 3:
            with model.fresh_adapter(rank=4, seed=1):
                assert answer() == base_answer

    base_answer = answer()
    frozen = [(parameter, parameter.clone()) for parameter in model.network.parameters()]
    example = training.Example(prompt, ([*model.encode("Cold water."), model.end_of_turn],))
    schedule = training.Schedule(epochs=60, batch_size=1, rate=2e-2, seed=0)
    with model.fresh_adapter(rank=4, seed=0) as adapter:
        trained = [
            (parameter, parameter.clone()) for parameter in model.adapter_parameters(adapter)
        ]
        training.train(model, adapter, [example], schedule, interrupt)
        model.save_adapter(adapter, tmp_path)
    assert trained and not any(torch.equal(now, before) for now, before in trained)
    assert all(torch.equal(now, before) for now, before in frozen)

    loaded = model.load_adapter(tmp_path)
    assert answer(loaded) == Sample("Cold water.", finished=True)
    model.drop_adapter(loaded)
    assert answer() == base_answer
