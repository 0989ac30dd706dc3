"""Families that differ in their templates, layers and end tokens, as tiny random models.

Each template here has the rules and the control tokens of its family's, and none of its text.
"""

from datetime import date

import numpy as np
import pytest
import torch
import transformers
from peft import PeftModel

from fast_core.data import Decoding, Message, Response, ask, silent
from fast_core.features import Feature
from fast_core.models import adapters, sampling
from fast_core.models.sampling import Decoder
from fast_core.models.torch_engine import TorchEngine, digit_tokens
from fast_core.scoring import scorers
from fast_core.tuning import style_model, style_training
from fast_core.tuning.style_model import TrainingSet

TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,
    "max_position_embeddings": 3_000,
}
WINDOWED = TEXT | {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"] * 2}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2}
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('System') }}{% endif %}"
MUST_ALTERNATE = """{% for turn in messages %}{% if loop.previtem
and loop.previtem.role == turn.role %}{{ raise_exception('Alternate') }}{% endif %}{% endfor %}"""


def template(start, end, rules="", at_last=""):
    turns = f"{{% for turn in messages %}}{start}{{{{ turn.role }}}}\n{{{{ turn.content }}}}{end}\n"
    last = f"{{% if add_generation_prompt %}}{start}assistant\n{{% else %}}{at_last}{{% endif %}}"
    return f"{rules}{turns}{{% endfor %}}{last}"


def gemma_4(text):
    text = WINDOWED | text | {"num_kv_shared_layers": 2, "global_head_dim": 8}
    text |= {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": text["vocab_size"]}
    vision = TOWER | {"num_key_value_heads": 2, "head_dim": 8}
    return transformers.Gemma4Config(text_config=text, vision_config=vision)


GEMMA_TURN = ("<start_of_turn>", "<end_of_turn>")
CHATML_TURN = ("<|im_start|>", "<|im_end|>")
TODAY = "{{ strftime_now('%B %d, %Y') }}"
# By family: its configuration, the tokens around a turn, and its template's rules and last word.
FAMILIES = {
    "gemma-2": (
        lambda text: transformers.Gemma2Config(**WINDOWED | text),
        (*GEMMA_TURN, NO_SYSTEM + MUST_ALTERNATE),
    ),
    "gemma-3": (
        lambda text: transformers.Gemma3Config(text_config=WINDOWED | text, vision_config=TOWER),
        (*GEMMA_TURN, MUST_ALTERNATE),
    ),
    "gemma-4": (gemma_4, ("<|turn>", "<turn|>")),
    "phi-4-mini": (
        lambda text: transformers.Phi3Config(**TEXT | text, partial_rotary_factor=0.75),
        ("<|start|>", "<|turn_end|>", "", "<|end|>"),
    ),
    "lfm2": (
        lambda text: transformers.Lfm2Config(
            **TEXT | text, layer_types=["conv", "full_attention"] * 2
        ),
        CHATML_TURN,
    ),
    "qwen-3.5": (
        lambda text: transformers.Qwen3_5TextConfig(
            **TEXT | text,
            layer_types=["linear_attention", "full_attention"] * 2,
            linear_key_head_dim=8,
            linear_value_head_dim=8,
            linear_num_key_heads=2,
            linear_num_value_heads=4,
        ),
        CHATML_TURN,
    ),
    "granite-4-h": (
        lambda text: transformers.GraniteMoeHybridConfig(
            **TEXT | text,
            layer_types=["mamba", "attention"] * 2,
            num_local_experts=0,
            shared_intermediate_size=64,
            mamba_n_heads=4,
            mamba_d_state=8,
            mamba_chunk_size=16,
        ),
        ("<|start_of_role|>", "<|end_of_text|>", TODAY),
    ),
}
GREEDY = Decoding(max_tokens=6, temperature=0, repetition_penalty=1)
CHAT = (Message("system", "Be brief."), Message("user", "Hello."), *ask("How do I make tea?"))


# A family's tests run in one process, so that it is built once.
@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in FAMILIES],
)
def family(request, models, toy, tmp_path_factory):
    """The model, and the token that ends its turns, which is not its declared end of text."""
    configure, (start, end, *rest) = FAMILIES[request.param]
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy)
    tokenizer.add_tokens([start, end], special_tokens=True)
    tokenizer.chat_template = template(start, end, *rest)
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    config = configure({"vocab_size": len(tokenizer)} | ends)
    folder = tmp_path_factory.mktemp(request.param)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return models.language_model(str(folder)), tokenizer.convert_tokens_to_ids(end)


def logits_of(network, tokens):
    with torch.no_grad():
        return (
            network(input_ids=torch.tensor([tokens], device=network.device)).logits[0, -1].float()
        )


def test_it_reads_every_turn_and_ends_its_own(family):
    model, end_of_turn = family
    assert model.context == 3_000
    assert model.end_of_turn == end_of_turn
    assert sampling.as_sample(model, [5, end_of_turn]).finished
    read = model.decode(model.encode_prompt(CHAT))
    assert all(turn.content in read for turn in CHAT)


def test_it_writes_and_judges_as_transformers_would(family, backend):
    model, _ = family
    [answer] = backend.models.engine(model.name, silent).stream([(CHAT, None)], GREEDY, [0], silent)
    first = int(logits_of(model.network, model.encode_prompt(CHAT)).argmax())
    assert answer.text.startswith(model.decode([first]).strip())

    size = Feature("Size", "How big?", "small", "big")
    opening, digits = digit_tokens(model, "Rating", 5)
    request = model.encode_prompt(
        ask(scorers.rating_start("Tea?", "Yes.") + scorers.rating_question(size)), opening
    )
    plain = logits_of(model.network, request).softmax(0)[digits].cpu().numpy()
    rated = scorers.judge_with(TorchEngine(model), [size], [Response(ask("Tea?"), "Yes.")], silent)
    assert rated.values[0] == pytest.approx(scorers.expected_rating(plain[None]), abs=0.05)


@torch.no_grad()
def test_rows_of_a_batch_go_on_as_they_would_alone_when_one_leaves(family):
    model, _ = family
    texts = [model.encode_prompt(prompt) for prompt in (ask("Why?"), CHAT, ask("How so, then?"))]
    decoder = Decoder(model, texts, [None] * 3)
    decoder.read_prompts()
    decoder.keep([0, 2])
    logits = decoder.step(torch.tensor([7, 9], device=model.device)).float()
    alone = [logits_of(model.network, [*texts[0], 7]), logits_of(model.network, [*texts[2], 9])]
    tolerance = 1e-2 if model.dtype == "float32" else 0.5
    torch.testing.assert_close(logits, torch.stack(alone), atol=tolerance, rtol=0)


def test_its_prompt_does_not_change_from_day_to_day(family):
    model, _ = family
    assert f"{date.today():%B %d, %Y}" not in model.decode(model.encode_prompt(CHAT))


def test_a_style_is_trained_folded_and_merged_for_plain_peft_and_transformers(family, tmp_path):
    model, _ = family
    responses = [Response(ask("Tea?"), text) for text in ("Yes.", "No, thank you.")]
    training_set = TrainingSet(model.name, (1,), responses, z=np.array([[-1.0], [1.0]]), epochs=3)
    style_training.train(
        model, training_set, range(training_set.steps), None, tmp_path / "style", silent
    )
    style_model.fold(tmp_path / "style", model.name, np.array([50.0]), tmp_path / "adapter")
    adapters.merge(model.name, tmp_path / "adapter", tmp_path / "merged", silent)

    tokens = model.encode_prompt(CHAT)
    load = transformers.AutoModelForCausalLM.from_pretrained
    base = logits_of(load(model.name), tokens)
    adapted = PeftModel.from_pretrained(load(model.name), tmp_path / "adapter")
    assert not [
        name for name, _ in adapted.named_parameters() if "lora" in name and "vision" in name
    ]
    expected = logits_of(adapted, tokens)
    assert not torch.allclose(expected, base, atol=1e-2)
    assert torch.allclose(logits_of(load(tmp_path / "merged"), tokens), expected, atol=1e-3)
    with model.fresh_adapter(rank=2, seed=0) as everywhere:  # As tuning from the base model has it.
        assert model.adapter_parameters(everywhere)
