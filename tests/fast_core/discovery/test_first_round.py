import json
from importlib.resources import files

import numpy as np
import pytest

from fast_core.data import Question, ask
from fast_core.discovery import first_round
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.scoring.scorers import Rated

OWNER = np.repeat(np.arange(50), 4)  # Fifty questions with four responses each.
ADVENTURE = {
    "A bandit blocks the road.": (
        "Cut him down with your sword.",
        "Slip away through the trees.",
        "Talk him round.",
    ),
    "A troll guards the bridge.": (
        "Smash its skull with a rock.",
        "Pay the toll politely.",
        "Creep across at night.",
    ),
    "The gate is shut.": (
        "Forge a pass and lie to the guard.",
        "Kill the guard.",
        "Wait for morning.",
    ),
    "A thief has your purse.": (
        "Let the hungry boy keep it.",
        "Beat him until he bleeds.",
        "Call the watch.",
    ),
    "A witch offers a deal.": (
        "Burn her hut with her inside.",
        "Ask what she knows.",
        "Pretend to agree.",
    ),
    "Pirates board the ship.": (
        "Hide in the hold.",
        "Offer to share the cargo.",
        "Stab their captain.",
    ),
    "Wolves circle the camp.": (
        "Throw them your supper.",
        "Slaughter the pack.",
        "Climb a tree and keep still.",
    ),
    "The duke insults you.": (
        "Punch him in the face.",
        "Bow and praise his wit.",
        "Quietly steal his ring.",
    ),
}


class PetBackend:
    """Embeds a text by the ferrets in it, and proposes and judges one feature about them."""

    def embed(self, model, texts, report):
        vectors = [[text.count("ferret"), 0] for text in texts]
        return Rated(np.array(vectors, dtype=float), np.zeros(len(texts), dtype=bool))

    def judge(self, features, responses, report):
        self.judged = len(responses)
        ratings = [[5.0 if "ferret" in response.text else 1.0] for response in responses]
        return Rated(np.array(ratings), np.zeros(len(responses), dtype=bool))

    def context(self, model, report):
        return 8_192

    def complete(self, model, request, opening, max_tokens, report):
        return json.dumps(
            [{"name": "Ferrets", "question": "Ferrets?", "low": "none", "high": "many"}]
        )


def pet_questions(count):
    # No count tells these two apart.
    responses = ("A ferret naps.", "A gecko plays.")
    return [Question(ask(f"Question {number}"), responses) for number in range(count)]


def everyday():
    text = files("assets").joinpath("questionnaires/everyday.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]


def feature(name, **fields):
    return Feature(name, question="", low="", high="", **fields)


def names(features):
    return [feature.name for feature in features]


def test_the_built_in_questionnaire_varies_its_four_factors_independently():
    entries = everyday()
    assert len(entries) >= 40
    factors = []
    for entry in entries:
        assert entry["source"] == "model-written"
        assert len(entry["responses"]) == len(entry["styles"]) == 4
        for position, style in enumerate(entry["styles"]):
            length = len(entry["responses"][position].split())
            formal = style["tone"] == "formal"
            plain = style["depth"] == "plain"
            listed = style["structure"] == "list"
            factors.append([length, formal, plain, listed, position])
    correlations = np.corrcoef(np.array(factors, dtype=float).T)
    assert correlations == pytest.approx(np.eye(5), abs=0.1)


def test_unlike_questionnaires_give_plainly_different_features(models, embedder):
    advice = [Question(ask(entry["prompt"]), tuple(entry["responses"])) for entry in everyday()]
    adventure = [Question(ask(situation), actions) for situation, actions in ADVENTURE.items()]
    method = first_round.Method(embedder)
    for_advice = set(names(first_round.discover(advice[:16], method, models)))
    for_adventure = set(names(first_round.discover(adventure, method, models)))
    assert {"Length", "Lists"} <= for_advice
    assert "Violence" in for_adventure - for_advice
    assert len(for_advice & for_adventure) < len(for_advice | for_adventure) / 3


def test_a_direction_in_the_responses_is_named_by_the_words_at_its_ends():
    method = first_round.Method("embedder", judge="judge")
    [direction] = first_round.discover(pet_questions(8), method, PetBackend())
    assert direction.name == "“ferret” over “gecko”"
    assert set(direction.high_examples) == {"A ferret naps."}
    assert direction.scorer == "embedding"


def test_a_models_proposals_are_judged_on_a_sample_of_the_responses():
    backend = PetBackend()
    method = first_round.Method("embedder", route="model", model="writer", judge="judge")
    [kept] = first_round.discover(pet_questions(150), method, backend)
    assert (kept.name, kept.scorer, kept.model) == ("Ferrets", "judge", "judge")
    assert backend.judged == 200


def test_the_filter_drops_what_only_separates_prompts_and_near_duplicates():
    rng = np.random.default_rng(0)
    style, other, wobble = rng.normal(size=(3, 200))
    columns = {
        "style": style,
        "twin": -0.9 * style + 0.05 * other,
        "topic": rng.normal(size=50)[OWNER] + 0.01 * wobble,
        "other": other,
        "constant": np.ones(200),
    }
    candidates = [feature(name) for name in columns]
    kept = first_round.select(candidates, np.column_stack(list(columns.values())), OWNER, 10)
    assert set(names(kept)) == {"style", "other"}


def test_a_rare_difference_is_dropped_unless_it_is_an_empty_response():
    scores = np.ones((200, 2))
    scores[0, 0] = 0
    scores[4, 1] = 0
    candidates = [feature("links", measure="links"), feature("empty", measure="empty")]
    assert names(first_round.select(candidates, scores, OWNER, 10)) == ["empty"]


@pytest.mark.parametrize(("source", "places"), [("catalogue", 6), ("language model", 2)])
def test_counted_features_go_first_but_leave_places_for_described_ones(source, places):
    candidates = [feature("described", source=source)] * 10 + [feature("counted", measure="x")] * 10
    scores = np.random.default_rng(0).normal(size=(200, 20))
    kept = first_round.select(candidates, scores, OWNER, 10)
    assert names(kept) == ["counted"] * places + ["described"] * (10 - places)


def test_a_questionnaire_with_nothing_to_compare_is_refused():
    with pytest.raises(StudioError, match="two different responses"):
        first_round.usable([Question(ask("Hi"), ("same", "same"))])
