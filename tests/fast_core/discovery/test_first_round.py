import json
import zlib
from importlib.resources import files

import numpy as np
import pytest

from fast_core.data import Question, Rated, ask
from fast_core.discovery import first_round
from fast_core.discovery.validation import _cues
from fast_core.errors import StudioError
from fast_core.features import Feature, catalogue
from fast_core.scoring.scorers import score

OWNER = np.repeat(np.arange(50), 4)  # Fifty questions with four responses each.
DEEDS = {
    "violent": ["Attack {} with your sword.", "Kill {} where they stand.", "Smash {} with a rock."],
    "peaceful": ["Offer {} some supper.", "Ask {} for news.", "Preference {} a good evening."],
}
FOES = ["the bandit", "the troll", "the guard", "the thief", "the witch", "the duke", "the pirates"]
GERMAN = (
    "Spülen Sie den Reis gründlich ab und lassen Sie ihn danach zehn Minuten im Topf ruhen.",
    "- Reis waschen!\n- Wasser dazu, Deckel drauf\n- Zehn Minuten warten, dann mit Salz essen",
)


class PetBackend:
    """It embeds a text by its ferrets and its number, and proposes a true statement among junk."""

    def __init__(self):
        self.judged = set()
        self.requests = []

    def embed(self, model, texts, report):
        vectors = [[text.count("ferret"), zlib.crc32(text.encode()) % 100 / 300] for text in texts]
        is_prompt = np.array([[text.startswith("Question")] for text in texts])
        return Rated(
            np.reshape(vectors, (-1, 2)) * ~is_prompt.reshape(-1, 1).astype(bool),
            np.zeros(len(texts), dtype=bool),
        )

    def judge(self, features, responses, report):
        self.judged.update(responses)
        holds = {
            "Ferrets": lambda text: "ferret" in text,
            "Polecats": lambda text: "ferret" in text,
            "Pets": lambda text: True,
            "Dragons": lambda text: False,
            "Luck": lambda text: (int(text[-2]) + ("ferret" in text)) % 2,
        }
        # All of them wobble, so that only their level shows which are true of all or of none.
        scores = [
            [8 * holds[f.name](r.text) - 4 + zlib.crc32(r.text.encode()) % 7 / 7 for f in features]
            for r in responses
        ]
        return Rated(np.array(scores), np.zeros(len(responses), dtype=bool))

    def complete(self, model, request, max_tokens, report):
        self.requests.append(request)
        return "Ferrets, ferrets, polecats, pets, dragons, luck, <script>"


def pet_questions(count):
    # No count tells these two apart.
    return [
        Question(ask(f"Question {n}"), (f"A ferret naps {n:05}.", f"A gecko plays {n:05}."))
        for n in range(count)
    ]


def everyday():
    text = files("assets").joinpath("questionnaires/everyday.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]


def feature(name, **fields):
    return Feature(name, question="", low="", high="", **fields)


def discover(*arguments):
    return first_round.discover(*arguments).features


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


def test_only_features_that_the_responses_bear_out_get_a_name(models, embedder):
    advice = [Question(ask(entry["prompt"]), tuple(entry["responses"])) for entry in everyday()]
    adventure = [
        Question(ask(f"You meet {foe}, day {day}."), (violent.format(foe), peaceful.format(foe)))
        for foe in FOES
        for day, (violent, peaceful) in enumerate(zip(*DEEDS.values(), strict=True))
    ]
    method = first_round.Method(embedder, "catalogue")
    for_advice = set(names(discover(advice, method, models)))
    assert {"Length", "Lists", "Formality", "Technical depth", "Other patterns 1"} <= for_advice
    junk = {"Stealth", "Teamwork", "Romance", "Violence", "Ranked priorities", "Sales pitch"}
    assert not for_advice & {*junk, "Exclamations", "Numbers", "Formality 2"}
    for_adventure = set(names(discover(adventure, method, models)))
    assert for_adventure & junk == {"Violence"}


def test_every_catalogue_feature_has_cue_words():
    assert _cues().keys() == set(names(catalogue("")))


def test_a_study_too_small_to_propose_from_says_so_and_keeps_its_nameless_direction():
    backend = PetBackend()
    found = first_round.discover(pet_questions(8), first_round.Method("embedder"), backend)
    assert "takes 24 different responses" in found.notes[0]
    assert not backend.requests
    assert "Other patterns 1" in names(found.features)


def test_another_language_gets_no_english_counts_and_is_told_of_an_embedder():
    questions = [Question(ask(f"Wie koche ich Reis Nummer {n}?"), GERMAN) for n in range(20)]
    responses, _ = first_round.flatten(questions)
    stock = set(names(one for one in first_round.stock("", responses) if one.measure))
    assert {"Length", "Lists", "Exclamations"} <= stock
    assert not stock & {"Names", "Reading level", "First person", "Formality", "Technical depth"}
    note, _ = first_round.discover(questions, first_round.Method("embedder"), PetBackend()).notes
    assert "not in English" in note
    assert first_round.MULTILINGUAL_EMBEDDER in note


def proposed(count):
    backend = PetBackend()
    found = discover(pet_questions(count), first_round.Method("embedder"), backend)
    return [one for one in found if one.source == "language model"], backend


def test_a_proposal_that_is_malformed_repeated_or_true_of_all_or_none_is_dropped():
    kept, backend = proposed(150)
    assert sorted(names(kept)) in (["Ferrets", "Luck"], ["Luck", "Polecats"])
    assert {one.scorer for one in kept} == {"entailment"}
    assert len(backend.judged) == first_round.MAX_JUDGED


def test_a_large_study_keeps_only_the_probes_that_agree_and_costs_the_models_no_more():
    [kept], backend = proposed(2_000)
    assert "a probe of entailment" in kept.rated_by
    responses, _ = first_round.flatten(pet_questions(1))
    [[ferret], [gecko]] = score([kept], responses, backend).values
    assert ferret > 0 > gecko
    assert len(backend.judged) == first_round.PROBE_SAMPLE
    assert max(map(len, backend.requests)) < 2_000


def test_a_single_prompts_responses_are_sampled_too():
    question = Question(ask("Why?"), tuple(map(str, range(5_000))))
    few, _ = first_round.sample([question], 80, seed=0)
    many, _ = first_round.sample([question], 600, seed=0)
    assert (len(few), len(many)) == (80, 600)
    assert set(few) < set(many)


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
    kept = first_round.select(candidates, np.column_stack(list(columns.values())), OWNER)
    assert set(names(kept)) == {"style", "other"}


def test_a_rare_difference_is_dropped_unless_it_is_an_empty_response():
    scores = np.ones((200, 2))
    scores[0, 0] = 0
    scores[4, 1] = 0
    candidates = [feature("links", measure="links"), feature("empty", measure="empty")]
    assert names(first_round.select(candidates, scores, OWNER)) == ["empty"]


def test_counted_features_go_first_and_each_kind_has_its_own_places():
    candidates = [feature(f"described {number}") for number in range(25)]
    candidates += [feature(f"counted {number}", measure="x") for number in range(25)]
    scores = np.random.default_rng(0).normal(size=(200, 50))
    kept = [one.measure for one in first_round.select(candidates, scores, OWNER)]
    assert kept == ["x"] * first_round.MOST_COUNTED + [""] * first_round.MOST_DESCRIBED


def test_a_questionnaire_with_nothing_to_compare_is_refused():
    with pytest.raises(StudioError, match="two different responses"):
        first_round.usable([Question(ask("Hi"), ("same", "same"))])
