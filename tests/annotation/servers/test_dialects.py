"""Servers that refuse parameters, and models that think."""

import pytest

from fast_core.data import Decoding, Drafts, ask, silent
from fast_core.errors import StudioError
from fast_core.models.server_engine import ModelServer
from fast_core.scoring.scorers import expected_rating

pytestmark = pytest.mark.slow  # For the import of OpenAI's client.

TEA = ask("How do I make tea?")
ANSWER = "Boil the kettle first, then pour it over the leaves."
SHORT_AND_LONG = [f"One digit. Answer: {'a' * length} Rate the answer." for length in (10, 450)]
STANDARD = {"model", "messages", "stream", "stream_options", "max_tokens", "temperature", "top_p"}


def openai_reasoning_model(request):
    """https://github.com/decolua/9router/issues/560"""
    known = STANDARD - {"max_tokens", "top_p"} | {"max_completion_tokens", "seed"}
    if request.keys() - known or request.get("temperature", 1) != 1:
        return {"message": "Unsupported parameter.", "code": "unsupported_parameter"}
    return None


def claude(request):
    """https://github.com/anomalyco/opencode/issues/28930"""
    if {"temperature", "top_p"} <= request.keys():
        return {"message": "`temperature` and `top_p` cannot both be specified for this model."}
    return None


def gemini(request):
    """https://github.com/Vali-98/ChatterUI/issues/227"""
    if unknown := request.keys() - STANDARD:
        return {"message": f"Invalid JSON payload received. Unknown name {unknown}."}
    return None


def no_greedy_decoding(request):
    """No one service's: the case between taking any temperature and taking none."""
    return {"message": "temperature must be positive"} if request.get("temperature") == 0 else None


def check_that_it_rates_and_writes(service, ratings):
    server = ModelServer(service.server)
    assert expected_rating(server.choose(SHORT_AND_LONG, 5, silent)).tolist() == ratings
    assert server.sample([TEA], Decoding(40), 0, silent)[0].text == ANSWER
    reports = []
    [streamed] = server.stream([(TEA, None)], Decoding(40), [0], reports.append)
    assert (streamed.text, streamed.finished) == (ANSWER, True)
    drafts = [report.samples[0].text for report in reports if isinstance(report, Drafts)]
    assert all(ANSWER.startswith(draft) for draft in drafts)
    return " ".join(server.facts(silent).remarks)


@pytest.mark.parametrize(
    ("objection", "ratings", "sent", "remark"),
    [
        (openai_reasoning_model, [1, 5], {"seed"}, "refuses temperature and top_p and top_k,"),
        (claude, [1.5, 4.5], {"temperature", "seed"}, "refuses top_p,"),
        (gemini, [1, 5], {"temperature", "top_p"}, "refuses top_k and seed,"),
        (no_greedy_decoding, [1.5, 4.5], {"temperature", "top_p", "seed"}, "lists no context"),
    ],
)
def test_a_server_is_sent_all_that_it_takes_and_the_rest_is_named(
    service, objection, ratings, sent, remark
):
    service.behave(objection=objection)
    assert remark in check_that_it_rates_and_writes(service, pytest.approx(ratings))
    assert service.answered[-1].keys() & {"temperature", "top_p", "seed"} == sent


def test_a_server_that_takes_everything_is_tried_once(service):
    ModelServer(service.server).facts(silent)
    assert len(service.answered) == 1


@pytest.mark.parametrize(
    "is_quiet",
    [
        # https://docs.vllm.ai/en/stable/features/reasoning_outputs/
        lambda request: request.get("chat_template_kwargs") == {"enable_thinking": False},
        # https://github.com/ollama/ollama/issues/14820
        lambda request: request.get("reasoning_effort") == "none",
    ],
    ids=["vllm", "ollama"],
)
def test_thinking_is_turned_off_where_it_can_be(service, is_quiet):
    service.behave(thinks="apart", is_quiet=is_quiet)
    assert "thinks" not in check_that_it_rates_and_writes(service, pytest.approx([1.5, 4.5]))
    assert service.answered[-1]["max_tokens"] == 40


@pytest.mark.parametrize("where", ["apart", "tagged", "unopened"])
def test_thinking_that_cannot_be_turned_off_is_read_past(service, where):
    """https://docs.vllm.ai/en/v0.19.1/api/vllm/reasoning/qwen3_reasoning_parser/"""
    service.behave(thinks=where, listing={"max_model_len": 2_000})
    assert "thinks" in check_that_it_rates_and_writes(service, pytest.approx([1.5, 4.5]))
    assert 1_000 < service.answered[-1]["max_tokens"] < 2_000


@pytest.mark.parametrize("reply", ["I cannot rate this.", "On a scale of 1 to 5", "", "10"])
def test_an_unreadable_rating_is_missing_and_a_judge_with_little_else_is_refused(service, reply):
    service.behave(reply=lambda text: reply)
    server = ModelServer(service.server)
    assert not server.choose(SHORT_AND_LONG, 5, silent).any()
    with pytest.raises(StudioError, match="cannot judge: 8 of 8 replies"):
        server.choose(SHORT_AND_LONG * 4, 5, silent, ratings_each=1)


def test_every_sampling_setting_reaches_a_server_that_takes_it(service):
    decoding = Decoding(40, top_k=7, repetition_penalty=1.2)
    ModelServer(service.server).sample([TEA], decoding, 0, silent)
    sent = service.answered[-1]
    assert (sent["top_k"], sent["repetition_penalty"], sent["repeat_penalty"]) == (7, 1.2, 1.2)


def test_ratings_keep_their_chances_where_few_logprobs_and_no_tiny_limit_are_allowed(service):
    """https://github.com/confident-ai/deepeval/issues/843"""

    def objection(request):
        if request.get("top_logprobs", 0) > 5 or request["max_tokens"] < 16:
            return {"message": "Invalid value."}
        return None

    service.behave(objection=objection)
    check_that_it_rates_and_writes(service, pytest.approx([1.5, 4.5]))


def test_a_403_for_logprobs_is_not_blamed_on_the_key(service):
    service.behave(status=403, objection=lambda request: request.get("logprobs") and "Not allowed.")
    assert "whole numbers" in check_that_it_rates_and_writes(service, [1, 5])


def test_a_403_from_moderation_loses_that_rating_alone(service):
    """https://openrouter.ai/docs/api/reference/errors-and-debugging"""

    def objection(request):
        is_long = len(request["messages"][-1]["content"]) > 400
        return is_long and {"message": "This model requires moderation. The input was flagged."}

    service.behave(status=403, objection=objection)
    short, long = ModelServer(service.server).choose(SHORT_AND_LONG, 5, silent)
    assert (short.any(), long.any()) == (True, False)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"error": {"code": 502, "message": "The provider is down"}}, "The provider is down"),
        (
            {"choices": [{"message": {"content": "Boil"}, "delta": {}, "finish_reason": "error"}]},
            "reported an error",
        ),
    ],
)
def test_an_error_inside_a_200_is_never_an_answer(service, body, words):
    """https://openrouter.ai/docs/api/reference/errors-and-debugging"""
    server = ModelServer(service.server)
    server.facts(silent)
    for write in (
        lambda: server.sample([TEA], Decoding(40), 0, silent),
        lambda: server.stream([(TEA, None)], Decoding(40), [0], silent),
    ):
        service.behave(failures=[body])
        assert write()[0].text == ANSWER
        service.behave(failures=[body] * 9)
        with pytest.raises(StudioError, match=words):
            write()
