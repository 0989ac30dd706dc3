"""People's models outside the app: through the official client, and through plain peft."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import openai
import pytest

from annotation import Studio
from annotation.answering import answers
from fast_core.data import Decoding
from fast_core.errors import StudioError
from fast_core.tuning.presets import PRESETS
from storage import people

TEA = [{"role": "user", "content": "How do I make tea?"}]
NAMES = ["Ada", "Bo / <i>"]


@pytest.fixture
def site(space, label, brief, serve):
    label(space, NAMES[0], 10, brief)
    label(space, NAMES[1], 10)
    space.analyse(space.client())
    return serve(space)


@pytest.fixture
def client(site, space):
    key = people.chat_key(space.study)
    return openai.OpenAI(base_url=f"{site.url}/v1", api_key=key, max_retries=0)


def joined(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def answer_by_plain_peft(adapter, base_model, machine):
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    model = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=machine.dtype)
    tokenizer = AutoTokenizer.from_pretrained(base_model)
    inputs = tokenizer.apply_chat_template(TEA, add_generation_prompt=True, return_tensors="pt")
    [tokens] = model.to(machine.device).generate(
        **inputs.to(machine.device), max_new_tokens=12, do_sample=False
    )
    prompt_length = inputs["input_ids"].shape[1]
    return tokenizer.decode(tokens[prompt_length:], skip_special_tokens=True).strip()


def test_each_person_gets_their_own_adapter_here_and_with_plain_peft(
    space, site, client, toy, monkeypatch, tmp_path
):
    study = space.study
    ada, bo = people.annotators(study)
    space.options = replace(space.options, model=toy)
    with pytest.raises(StudioError, match="no adapter yet"):
        Studio.within(space).download(ada.name, str(tmp_path / "early"))
    preset = replace(
        PRESETS["quick"],
        prompts=2,
        validation_prompts=1,
        rounds=1,
        rate=3e-3,
        decoding=Decoding(max_tokens=12),
    )
    monkeypatch.setitem(PRESETS, "quick", preset)
    monkeypatch.setattr(answers, "DECODING", Decoding(repetition_penalty=1))
    Studio.within(space).tune_many(NAMES, "quick")

    def ask(name, stream=False):
        reply = client.chat.completions.create(
            model=name,
            messages=TEA,
            max_tokens=12,
            temperature=0,
            stream=stream,
            extra_body={"fast_studio": {"route": "adapter"}},
        )
        if stream:
            return joined(reply)
        assert reply.fast_studio["route"] == "adapter"
        return reply.choices[0].message.content

    assert [model.id for model in client.models.list()] == NAMES
    adas_answer, bos_answer = map(ask, NAMES)
    assert adas_answer != bos_answer
    with ThreadPoolExecutor(4) as threads:
        at_once = list(threads.map(ask, NAMES * 2, [True, True, False, False]))
    assert at_once == [adas_answer, bos_answer] * 2

    with httpx.Client(base_url=site.url, follow_redirects=True) as browser:
        browser.get(f"/enter/{bo.secret}")
        zipfile.ZipFile(io.BytesIO(browser.get("/api/adapter.zip").content)).extractall(tmp_path)
    adapter = tmp_path / "adapter"
    assert json.loads((adapter / "profile.json").read_text())["labels"] == 10
    assert "# An adapter for Bo / \\<i\\>" in (adapter / "README.md").read_text()
    for file in adapter.iterdir():
        assert str(study.folder).encode() not in file.read_bytes()
    with pytest.raises(StudioError, match="already exists"):
        Studio.within(space).download(ada.name, str(adapter))
    assert answer_by_plain_peft(adapter, toy, space.client().machine) == bos_answer


def test_stops_usage_and_refusals_are_as_the_client_expects(space, site, client):
    def create(**changes):
        request = {"model": "Ada", "messages": TEA, "max_tokens": 6, "seed": -3}
        return client.chat.completions.create(**request | changes)

    whole = create()
    text = whole.choices[0].message.content
    assert whole.fast_studio["route"] == "steered"
    assert whole.choices[0].finish_reason == "length"
    assert whole.usage.completion_tokens == 6 < whole.usage.prompt_tokens
    *chunks, last = create(stop=text[-7:], stream=True, stream_options={"include_usage": True})
    assert joined(chunks) == text[:-7] != ""
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert last.usage.total_tokens

    tools = [{"type": "function", "function": {"name": "clock"}}]
    turns = [*TEA, {"role": "assistant", "content": None}, *TEA]
    lenient = create(max_tokens=4096, messages=turns, stop=[" ", "e"])
    assert len(lenient.fast_studio["adjusted"]) == 2

    assert client.models.retrieve("Bo / <i>").id == "Bo / <i>"
    plain = create(model="Cy").fast_studio
    assert (plain["route"], plain["known_user"]) == ("base", False)
    with pytest.raises(openai.BadRequestError, match="the local model cannot call tools"):
        create(tools=tools)
    picture = [{"type": "image_url", "image_url": {"url": "x"}}]
    for mistake in (
        {"n": 2},
        {"tool_choice": "required"},
        {"messages": []},
        {"messages": [{"role": "user", "content": picture}]},
        {"messages": [{"role": "user", "content": " "}]},
    ):
        with pytest.raises(openai.BadRequestError):
            create(**mistake, stream=True)

    people.chat_key(space.study, renew=True)
    as_researcher = client.with_options(api_key=people.researcher(space.study).secret)
    for shut_out in (client, as_researcher):
        with pytest.raises(openai.AuthenticationError):
            shut_out.models.list()
    assert httpx.post(f"{site.url}/v1/chat/completions", json={}).status_code == 401
