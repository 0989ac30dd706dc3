"""People's models outside the app: through the official client, and through plain peft."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import openai
import pytest

from annotation.answering import adapters, answers, chat, model_card
from annotation.learning import steps
from fast_core.data import Decoding, silent
from fast_core.errors import StudioError
from fast_core.tuning.presets import PRESETS
from storage import people

TEA = [{"role": "user", "content": "How do I make tea?"}]


@pytest.fixture
def site(space, label, serve):
    label(space, "Ada", 10, lambda text: -len(text))
    label(space, "Bo / <i>", 10)
    steps.analyse(space.work())
    return serve(space)


@pytest.fixture
def client(site):
    return openai.OpenAI(
        base_url=f"{site.url}/v1", api_key=people.chat_key(site.space.study), max_retries=0
    )


def test_each_person_gets_their_own_adapter_here_and_with_plain_peft(
    site, client, toy, monkeypatch, tmp_path
):
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    space, everybody = site.space, people.annotators(site.space.study)
    space.options = replace(space.options, model=toy)
    with pytest.raises(StudioError, match="no adapter yet"):
        model_card.write(space, everybody[0], tmp_path / "early")
    preset = replace(
        PRESETS["quick"],
        prompts=2,
        validation_prompts=1,
        rounds=1,
        rate=3e-3,
        decoding=Decoding(12),
    )
    monkeypatch.setitem(PRESETS, "quick", preset)
    monkeypatch.setattr(answers, "DECODING", Decoding(repetition_penalty=1))
    for person in everybody:
        adapters.start(space.work(), person, "quick").follow(silent)

    def ask(name, stream=False):
        reply = client.chat.completions.create(
            model=name, messages=TEA, max_tokens=12, temperature=0, stream=stream
        )
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        assert reply.fast_studio["route"] == "adapter"
        return reply.choices[0].message.content

    names = [model.id for model in client.models.list()]
    alone = [ask(name) for name in names]
    assert names == ["Ada", "Bo / <i>"] and alone[0] != alone[1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, names * 2, [True, True, False, False])) == alone * 2

    with httpx.Client(base_url=site.url, follow_redirects=True) as browser:
        browser.get(f"/enter/{everybody[1].secret}")
        zipfile.ZipFile(io.BytesIO(browser.get("/api/adapter.zip").content)).extractall(tmp_path)
    folder = tmp_path / "adapter"
    assert json.loads((folder / "profile.json").read_text())["labels"] == 10
    assert "# An adapter for Bo / \\<i\\>" in (folder / "README.md").read_text()
    assert not [
        file for file in folder.glob("*.*[dn]") if str(space.study.folder) in file.read_text()
    ]
    with pytest.raises(StudioError, match="already exists"):
        model_card.write(space, everybody[0], folder)
    device, dtype = space.machine.device, space.machine.dtype
    model = AutoPeftModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)
    tokenizer = AutoTokenizer.from_pretrained(space.options.model)
    inputs = tokenizer.apply_chat_template(TEA, add_generation_prompt=True, return_tensors="pt").to(
        device
    )
    written = model.generate(**inputs, max_new_tokens=12, do_sample=False)[
        0, inputs["input_ids"].shape[1] :
    ]
    assert tokenizer.decode(written, skip_special_tokens=True).strip() == alone[1]


def test_stops_usage_and_refusals_are_as_the_client_expects(site, client):
    def create(**more):
        return client.chat.completions.create(
            **{"model": "ada", "messages": TEA, "max_tokens": 6, "seed": -3} | more
        )

    whole = create()
    text = whole.choices[0].message.content
    assert (whole.fast_studio["route"], whole.choices[0].finish_reason) == ("steered", "length")
    assert whole.usage.completion_tokens == 6 < whole.usage.prompt_tokens
    *chunks, last = create(stop=text[-7:], stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text[:-7]
    assert chunks[-1].choices[0].finish_reason == "stop" and last.usage.total_tokens

    assert client.models.retrieve("Bo / <i>").id == "Bo / <i>"
    with pytest.raises(openai.NotFoundError, match="nobody called 'Cy'"):
        create(model="Cy")
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    blank = [{"role": "user", "content": " "}]
    for bad in (
        {"n": 2},
        {"max_tokens": 10**6},
        {"messages": []},
        {"messages": picture},
        {"messages": blank},
    ):
        with pytest.raises(openai.BadRequestError):
            create(**bad, stream=True)
    people.chat_key(site.space.study, renew=True)
    for wrong in (client, client.with_options(api_key=people.researcher(site.space.study).secret)):
        with pytest.raises(openai.AuthenticationError):
            wrong.models.list()
    assert httpx.post(f"{site.url}/v1/chat/completions", json={}).status_code == 401


def test_a_draft_holds_back_what_may_yet_change():
    assert [chat.settled(draft, ["END"]) for draft in ("caf\ufffd", "the EN", "the ENO")] == [
        "caf",
        "the ",
        "the ENO",
    ]
