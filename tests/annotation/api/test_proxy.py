"""The chat endpoint in front of a model server, through the official client."""

import openai
import pytest

TEA = [{"role": "user", "content": "How do I make tea?"}]
CALL = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}


def joined(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_only_the_model_and_the_system_prompt_are_changed(app, faulty, shortening):
    for edit in [*shortening, {"statement": "I'm vegetarian."}]:
        app.call("POST", "/users/ada/feedback", edit)
    picture = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + "A" * 3_000_000},
    }
    turns = [
        {"role": "user", "content": [{"type": "text", "text": "Time?"}, picture]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "Four."},
    ]
    settings = {
        "tools": [{"type": "function", "function": {"name": "clock"}}],
        "tool_choice": "required",
        "n": 2,
        "response_format": {"type": "json_object"},
        "max_tokens": 9_000,
    }
    faulty.message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    system = {"role": "system", "content": "You work in a tea shop."}
    reply = app.client.chat.completions.create(model="ada", messages=[system, *turns], **settings)

    ours = system["content"] + "\n\n" + app.call("GET", "/users/ada/prompt")["prompt"]
    assert "very brief" in ours
    assert '- "I\'m vegetarian."' in ours
    assert faulty.requests == [
        settings | {"model": "sage", "messages": [system | {"content": ours}, *turns]}
    ]
    assert faulty.keys == {"Bearer their-key"}
    assert reply.choices[0].message.tool_calls[0].function.name == "clock"
    assert (reply.model, reply.fast_studio["route"]) == ("ada", "steered")
    assert reply.fast_studio["model"] == "sage (served)"


def test_an_unknown_user_gets_the_plain_answer_and_nothing_is_stored(app, faulty):
    before = app.space.study.value("SELECT count(*) FROM people")
    reply = app.client.chat.completions.create(model="nobody", messages=TEA)
    assert faulty.requests == [{"model": "sage", "messages": TEA}]
    assert (reply.fast_studio["route"], reply.fast_studio["known_user"]) == ("base", False)
    assert "no such user" in reply.fast_studio["caption"]
    assert app.space.study.value("SELECT count(*) FROM people") == before


def test_a_stream_is_passed_on_as_it_comes_and_ends_when_either_side_does(app, faulty):
    faulty.pieces[1] = "\u2028the"

    def first_piece():
        faulty.go_on.clear()
        chunks = app.client.chat.completions.create(
            model="ada",
            messages=TEA,
            max_tokens=9,
            stream=True,
            stream_options={"include_usage": True},
        )
        assert next(text for chunk in chunks if (text := joined([chunk]))) == " Boil"
        return chunks

    chunks = first_piece()
    faulty.go_on.set()
    *rest, last = chunks
    assert joined(rest) == "\u2028the kettle first.\n"
    assert (rest[-1].choices[0].finish_reason, rest[-1].fast_studio["route"]) == ("stop", "base")
    assert last.usage.completion_tokens == 8

    for fault, message in [
        ("half", "broke off"),
        ("dropped", "broke off"),
        ("error", r"memory, Bearer \[key"),
    ]:
        faulty.then = fault
        chunks = first_piece()
        faulty.go_on.set()
        with pytest.raises(openai.APIError, match=message):
            list(chunks)

    faulty.then = None
    first_piece().close()
    assert faulty.hung_up.acquire(timeout=30)

    faulty.streams = "ignored"
    assert (
        joined(app.client.chat.completions.create(model="ada", messages=TEA, stream=True))
        == "Rating: 1"
    )


def test_a_servers_refusal_is_the_callers_only_if_they_can_put_it_right(app, faulty):
    for fault, status in [
        (400, 400),
        (429, 429),
        (401, 503),
        (500, 503),
        ("half", 503),
        ("dropped", 503),
    ]:
        faulty.faults = [fault]
        with pytest.raises(openai.APIStatusError) as refused:
            app.client.chat.completions.create(model="ada", messages=TEA)
        assert refused.value.status_code == status
        assert "The server of sage" in refused.value.message
        assert "their-key" not in refused.value.message
