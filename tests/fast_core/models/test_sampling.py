import pytest
import torch

from fast_core.data import Decoding, ask
from fast_core.models import sampling

GREEDY = Decoding(max_tokens=16, temperature=0, repetition_penalty=1)


def test_batched_decoding_matches_transformers_one_prompt_at_a_time(models, real_model):
    if models.machine.dtype != "float32":
        pytest.skip("greedy decoding is exact only in float32")
    texts = [
        "Reply with one word: what colour is grass?",
        "Why is the sky blue, and why does it turn red at sunset?",
    ]
    prompts = [real_model.encode_prompt(ask(text)) for text in texts]
    expected = []
    for prompt in prompts:
        ids = torch.tensor([prompt], device=real_model.device)
        output = real_model.network.generate(ids, max_new_tokens=16, do_sample=False)
        expected.append(sampling.as_sample(real_model, output[0, len(prompt) :].tolist()))
    assert [sample.finished for sample in expected] == [True, False]  # So a row leaves early.
    assert sampling.sample(real_model, prompts, GREEDY, seed=0) == expected


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 0.7), (4, 0.7), (2, 1.0)])
def test_top_p_and_top_k_keep_just_the_likeliest_tokens(top_k, top_p):
    evenly = (torch.arange(40) + 0.5) / 40
    draws = torch.cartesian_prod(evenly, evenly)
    logits = torch.tensor([[0.15, 0.5, 0.05, 0.3]]).log().repeat(len(draws), 1)
    nothing_written = torch.zeros((len(draws), 0), dtype=torch.long)
    decoding = Decoding(temperature=1, top_k=top_k, top_p=top_p)
    drawn = sampling.next_tokens(logits, nothing_written, decoding, draws)
    assert drawn.bincount().tolist() == [0, 1000, 0, 600]


def test_a_written_token_is_penalised_whatever_the_sign_of_its_logit():
    logits = torch.tensor([[2.0, 1.9], [-1.9, -2.0]])
    written = torch.tensor([[0], [0]])
    decoding = Decoding(temperature=0, repetition_penalty=1.1)
    assert sampling.next_tokens(logits, written, decoding, torch.zeros(2, 2)).tolist() == [1, 1]
