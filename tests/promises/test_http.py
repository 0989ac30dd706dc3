"""The links, /api/health, and the routes under /v1."""

import json
import socket

import httpx
import openai
import pytest

pytestmark = pytest.mark.xdist_group("promises-demo")

MESSAGES = [{"role": "user", "content": "How do I make tea?"}]


@pytest.fixture
def client(command, demo):
    key = command("key", "--study", demo.study).out.strip()
    with openai.OpenAI(base_url=f"{demo.join_link}v1", api_key=key, max_retries=0) as client:
        yield client


@pytest.fixture
def chat(client):
    def complete(**settings):
        return client.chat.completions.create(**{"model": "Ada", "messages": MESSAGES} | settings)

    return complete


def text_of(reply):
    return reply.choices[0].message.content


@pytest.mark.parametrize("query", ["", "?worker=w1", "?PROLIFIC_PID=w1", "?workerId=w1"])
def test_the_join_link_is_a_page_that_anybody_may_open(demo, query):
    page = httpx.get(demo.join_link + query)
    assert page.status_code == 200
    assert page.headers["content-type"].startswith("text/html")


def test_only_the_researchers_link_opens_the_researchers_page(demo):
    page = httpx.get(demo.researcher_link, follow_redirects=True)
    assert page.status_code == 200
    assert httpx.get(page.url).status_code == 403
    assert httpx.get(f"{demo.join_link}enter/wrong").status_code == 403


def test_health(demo):
    reply = httpx.get(f"{demo.join_link}api/health")
    assert (reply.status_code, reply.json()["status"]) == (200, "ok")
    assert reply.json()["study"]


def test_no_command_serves_the_built_in_questionnaire_at_the_public_url(
    serving, exported, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/pilot"
    with serving(tmp_path / "study", "--port", port, "--public-url", url) as served:
        assert served.join_link == f"{url}/"
        assert served.researcher_link.startswith(f"{url}/enter/")
        assert httpx.get(served.researcher_link, follow_redirects=True).status_code == 200
        assert httpx.get(f"{url}/api/health").json()["status"] == "ok"
        assert len(exported(served.study, "questions")) >= 12


def test_models_are_the_people_with_labels(client):
    assert {"Ada", "Ben"} <= {model.id for model in client.models.list()}
    ada = client.models.retrieve("Ada").to_dict()
    assert ada.keys() >= {"created", "owned_by"}
    assert (ada["id"], ada["object"]) == ("Ada", "model")


@pytest.mark.parametrize("name", ["Ada", "Ben"])
def test_a_completion_says_how_it_was_made(chat, models, name):
    """Which route is the best available is not promised. Only Ada has an adapter."""
    reply = chat(model=name, temperature=0, top_p=0.9, user="ignored")
    assert (reply.object, reply.model) == ("chat.completion", name)
    assert reply.id and reply.created
    [choice] = reply.choices
    assert (choice.index, choice.message.role) == (0, "assistant")
    assert choice.message.content
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens > 0
    assert reply.fast_studio["model"] == models.chat
    assert reply.fast_studio["route"]
    assert reply.fast_studio["route"] != "adapter" or name == "Ada"
    assert reply.fast_studio["device"] and reply.fast_studio["caption"]


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
def test_a_token_limit_cuts_the_answer(chat, limit):
    reply = chat(temperature=0, **{limit: 2})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (2, "length")


def test_a_stop_text_ends_the_answer(chat):
    whole = text_of(chat(temperature=0))
    stop = whole[3:6]
    reply = chat(temperature=0, stop=[stop])
    assert (text_of(reply), reply.choices[0].finish_reason) == (whole.split(stop)[0], "stop")


def test_only_a_seed_repeats_an_answer(chat):
    def three_answers(**seed):
        return {text_of(chat(temperature=2, top_p=1, max_tokens=20, **seed)) for _ in range(3)}

    assert len(three_answers(seed=7)) == 1
    assert len(three_answers()) > 1


def test_a_stream_adds_up_to_the_same_answer(chat, client):
    whole = chat(seed=7)
    with client.chat.completions.with_streaming_response.create(
        model="Ada", messages=MESSAGES, seed=7, stream=True, stream_options={"include_usage": True}
    ) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        *events, end = [line.removeprefix("data: ") for line in response.iter_lines() if line]
    *chunks, counts = map(json.loads, events)
    assert end == "[DONE]"
    assert {chunk["object"] for chunk in chunks} == {"chat.completion.chunk"}
    pieces = [chunk["choices"][0]["delta"].get("content", "") for chunk in chunks]
    assert "".join(pieces) == text_of(whole)
    assert chunks[-1]["choices"][0]["finish_reason"] == whole.choices[0].finish_reason
    assert chunks[-1]["fast_studio"]["route"] == whole.fast_studio["route"]
    assert counts["usage"] == whole.usage.to_dict()


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"n": 2}, 400),
        (
            {
                "tools": [{"type": "function", "function": {"name": "look"}}],
                "tool_choice": "required",
            },
            400,
        ),
        ({"logprobs": True}, 400),
        ({"response_format": {"type": "json_object"}}, 400),
        ({"messages": []}, 400),
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, 401),
    ],
)
def test_a_refusal_has_its_status_and_openais_shape(chat, settings, status):
    with pytest.raises(openai.APIStatusError) as refused:
        chat(**settings)
    assert refused.value.status_code == status
    assert refused.value.response.json()["error"].keys() >= {"message", "type", "code"}


def test_a_renewed_key_replaces_the_old_one(client, command, demo):
    renewed = command("key", "--renew", "--study", demo.study).out.strip()
    assert command("key", "--study", demo.study).out.strip() == renewed
    assert client.with_options(api_key=renewed).models.list().data
    with pytest.raises(openai.AuthenticationError):
        client.models.list()
