import pytest

from annotation.pages.api.chat_request import LocalChat
from fast_core.data import Message
from fast_core.errors import StudioError

TEA = {"role": "user", "content": "How do I make tea?"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}


def test_a_chat_front_ends_request_is_taken_and_each_adjustment_is_named():
    """Tool calls as in OpenAI's reference: a turn with null content, and then the tool's own."""
    call = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    request = LocalChat(
        model="Ada",
        max_tokens=4096,
        tools=[{"type": "function", "function": {"name": "clock"}}],
        tool_choice="none",
        user="Bo",
        frequency_penalty=0,
        stop=[""],
        messages=[
            {"role": "user", "content": [{"type": "text", "text": "Time?"}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "Four."},
            TEA,
        ],
    )
    assert request.prompt == (
        Message("user", "Time?"),
        Message("user", "A tool returned:\nFour."),
        Message(**TEA),
    )
    assert (request.options.max_tokens, request.options.stops) == (2048, [])
    assert request.adjustments == [
        "max_tokens was lowered to 2048",
        "user was ignored",
        "messages with no text were ignored",
        "tools' results were read as messages from the user",
    ]
    assert LocalChat(model="Ada", messages=[TEA], max_tokens=-1).adjustments == []


@pytest.mark.parametrize(
    "asked",
    [
        {"n": 2},
        {"tools": [{"type": "function"}]},
        {"tool_choice": "required"},
        {"logprobs": True},
        {"response_format": {"type": "json_object"}},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "This?"}, PICTURE]}]},
    ],
)
def test_what_the_local_model_cannot_do_is_refused_by_name(asked):
    with pytest.raises(StudioError, match="the local model cannot") as refused:
        _ = LocalChat(**{"model": "Ada", "messages": [TEA]} | asked).prompt
    assert [refused.value.param] == list(asked)
