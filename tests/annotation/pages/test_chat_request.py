import pytest
from pydantic import ValidationError

from annotation.pages.chat_routes import Completion
from fast_core.data import Message
from fast_core.errors import StudioError

TEA = {"role": "user", "content": "How do I make tea?"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}


def test_a_chat_front_ends_request_is_taken_and_each_adjustment_is_named():
    """Tool calls as in OpenAI's reference: a turn with null content, and then the tool's own."""
    call = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    request = Completion(
        model="Ada",
        max_tokens=4096,
        tools=[{"type": "function", "function": {"name": "clock"}}],
        tool_choice="auto",
        frequency_penalty=0,
        stop=[""],
        messages=[
            {"role": "user", "content": [{"type": "text", "text": "Time?"}, PICTURE]},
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
        "tools was ignored",
        "content other than text was ignored",
        "messages with no text were ignored",
        "tools' results were read as messages from the user",
    ]
    assert Completion(model="Ada", messages=[TEA], max_tokens=-1).adjustments == []


def test_what_cannot_be_honoured_or_ignored_is_refused():
    with pytest.raises(ValidationError):
        Completion(model="Ada", messages=[TEA], tool_choice="required")
    only_a_picture = Completion(model="Ada", messages=[TEA, {"role": "user", "content": [PICTURE]}])
    with pytest.raises(StudioError, match="only text is read"):
        _ = only_a_picture.prompt
