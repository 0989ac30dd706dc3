import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.labelling import built_in
from fast_core.data import Question, ask, silent
from fast_core.discovery import first_round, proposals
from fast_core.errors import StudioError
from fast_core.features import Feature

REPLY = [{"name": name, "question": "How much?", "low": "little", "high": "much"} for name in ("Wit", "Calm")]
ADVENTURE = {
    "A bandit blocks the road.": ("Cut him down with your sword.", "Slip away through the trees.", "Talk him round."),
    "A troll guards the bridge.": ("Smash its skull with a rock.", "Pay the toll politely.", "Creep across at night."),
    "The gate is shut.": ("Forge a pass and lie to the guard.", "Kill the guard.", "Wait for morning."),
    "A thief has your purse.": ("Let the hungry boy keep it.", "Beat him until he bleeds.", "Call the watch."),
    "A witch offers a deal.": ("Burn her hut with her inside.", "Ask what she knows.", "Pretend to agree."),
    "Pirates board the ship.": ("Hide in the hold.", "Offer to share the cargo.", "Stab their captain."),
    "Wolves circle the camp.": ("Throw them your supper.", "Slaughter the pack.", "Climb a tree and keep still."),
    "The duke insults you.": ("Punch him in the face.", "Bow and praise his wit.", "Quietly steal his ring."),
}


class Recorded:
    """Stands in for a capable model: it gives a set reply, and keeps what it was asked."""

    def __init__(self, reply, tokens=8_192):
        self.reply, self.tokens, self.requests = reply, tokens, []

    def context(self, model, report):
        return self.tokens

    def complete(self, model, request, opening, max_tokens, report):
        self.requests.append(request)
        return self.reply


def everyday():
    return built_in.questions("everyday")


def test_the_built_in_questionnaire_varies_its_four_factors_independently():
    entries = everyday()
    assert len(entries) >= 40
    assert {(len(entry["responses"]), entry["source"]) for entry in entries} == {(4, "model-written")}
    rows = [
        [len(text.split()), style["tone"] == "formal", style["depth"] == "plain", style["structure"] == "list", place]
        for entry in entries
        for place, (text, style) in enumerate(zip(entry["responses"], entry["styles"], strict=True))
    ]
    assert np.abs(np.corrcoef(np.array(rows, float).T) - np.eye(5)).max() < 0.1


def test_unlike_questionnaires_give_plainly_different_features(models, embedder):
    advice = [Question(ask(entry["prompt"]), tuple(entry["responses"])) for entry in everyday()[:16]]
    adventure = [Question(ask(situation), actions) for situation, actions in ADVENTURE.items()]
    first, second = (
        {feature.name for feature in first_round.discover(questions, first_round.Method(embedder), models)}
        for questions in (advice, adventure)
    )
    assert {"Length", "Lists"} <= first
    assert "Violence" in second - first
    assert len(first & second) < len(first | second) / 3


def test_the_filter_drops_what_only_separates_prompts_and_near_duplicates():
    rng, owner = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    style, other = rng.normal(size=(2, 200))
    scores = np.c_[style, -0.9 * style + 0.05 * other, rng.normal(size=50)[owner], other, np.ones(200)]
    candidates = [Feature(name, "", "", "") for name in ("style", "twin", "topic", "other", "constant")]
    assert {feature.name for feature in first_round.select(candidates, scores, owner, 10)} == {"style", "other"}


def test_a_questionnaire_with_nothing_to_compare_is_refused():
    with pytest.raises(StudioError, match="two different responses"):
        first_round.usable([Question(ask("Hi"), ("same", "same"))])


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(REPLY),
        f"Sure! Here they are:\n```json\n{json.dumps(REPLY, indent=1)}\n```",
        json.dumps({"features": REPLY}),
        json.dumps(REPLY)[:-1] + ', {"name": "Cut", "question": "Is it", "low": "no", "high": "ye',
        json.dumps([*REPLY, {"name": "No ends"}, 7]),
    ],
)
def test_whole_features_are_read_from_an_untidy_reply(reply):
    assert [(f.name, f.source) for f in proposals.parse(reply)] == [
        ("Wit", "language model"),
        ("Calm", "language model"),
    ]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'[]{}:,"\\', '"name"', '"low"', json.dumps(REPLY[0])]) | st.text(max_size=5)))
def test_any_reply_gives_only_whole_features(pieces):
    assert all(f.name and f.question and f.low != f.high for f in proposals.parse("".join(pieces)))


def test_a_long_questionnaire_is_split_and_the_replies_merged():
    questions = [Question(ask(entry["prompt"]), tuple(entry["responses"])) for entry in everyday()]
    backend = Recorded(json.dumps(REPLY))
    found = proposals.from_questions(questions, "any", 10, 0, backend, silent)
    assert [feature.name for feature in found] == ["Wit", "Calm"]
    assert len(backend.requests) > 1
    roomy = Recorded(backend.reply, tokens=262_144)
    proposals.from_questions(questions, "any", 10, 0, roomy, silent)
    assert len(roomy.requests) == 1
    assert all(sum(q.prompt[0].content in request for request in backend.requests) == 1 for q in questions)


def test_a_model_that_names_nothing_is_an_error_and_not_a_fallback():
    with pytest.raises(StudioError, match="--discovery catalogue"):
        proposals.from_questions([Question(ask("Hi"), ("a", "b"))], "any", 10, 0, Recorded("I cannot."), silent)
