"""From import to profile, with a server that proposes the features and rates them."""

import re
import zlib

import pytest

from annotation import Studio
from fast_core.data import Response, ask
from fast_core.features import catalogue
from fast_core.scoring import measured
from storage.files import row_record

HIGH_EXAMPLES = {text for feature in catalogue("") for text in feature.high_examples}
BY_QUESTION = {feature.question: feature for feature in measured.MEASURED}


def noise(text):
    return str(1 + zlib.crc32(text.encode()) % 5)


def is_jolly(text):
    return "!" in text and len(text) % 4 > 0  # Not all that a count of exclamations would find.


class Reader:
    """It knows what is jolly, and finds nothing stealthy."""

    def __init__(self, texts, reads_whole_answers):
        self.reads_whole_answers = reads_whole_answers
        self.texts = texts

    def __call__(self, request):
        if request.startswith("Here are some texts"):
            return (
                "This text sounds jolly.\nThis text sounds stealthy."
                if "attitudes" in request
                else ""
            )
        rating = re.search(r"Answer:\n(.*)\n\nRate the answer. (.*?)\n", request, re.DOTALL)
        if rating is None:
            return "1"
        answer, question = rating.groups()
        if "Write a sentence." in request:
            return "5" if answer in HIGH_EXAMPLES else "1"
        if not self.reads_whole_answers:
            return noise(request)
        if "stealthy" in question:
            return "1"
        if "jolly" in question:
            return "5" if is_jolly(answer) else "1"
        responses = [Response(ask(""), text) for text in [answer, *self.texts]]
        own, *others = measured.measure([BY_QUESTION[question]], responses)[:, 0]
        return str(1 + round(4 * sum(own > other for other in others) / len(others)))


@pytest.fixture
def studio_with(faulty, lent_worker, run_of, toy_embedder, tmp_path):
    def open_studio(reads_whole_answers):
        model = "sage" if reads_whole_answers else "novice"  # The worker keeps ratings by name.
        rows = run_of("Ada", "tone", "casual", 40)
        rows = [row for row in rows if is_jolly(row.responses[0])] + run_of(
            "Bo", "depth", "plain", 30
        )
        faulty.reader = Reader(
            [row.responses[n % 2] for n, row in enumerate(rows[-20:])], reads_whole_answers
        )
        studio = Studio(
            tmp_path / "study", server=faulty.url, server_model=model, embedder=toy_embedder
        )
        studio.import_file([row_record(row) for row in rows])
        return studio

    return open_studio


def test_a_models_true_proposal_is_rated_and_weighed_and_its_junk_is_not(studio_with, monkeypatch):
    # In so few answers, jollity would be taken for a copy of the counts.
    monkeypatch.setattr("fast_core.discovery.first_round.NEAR_DUPLICATE", 0.99)
    with studio_with(reads_whole_answers=True) as studio:
        found = studio.discover()
        weights = {weight.feature: weight for weight in studio.profile("Ada").weights}
    assert "Of 2 proposals, 1 passed" in " ".join(found.notes)
    assert "Sounds stealthy" not in weights
    jollity = weights["Sounds jolly"]
    assert (jollity.source, jollity.prefers) == ("language model", "one that sounds jolly")
    assert jollity.scorer.startswith("judge (sage")
    assert jollity.weight > 0.1


def test_a_judge_that_orders_sentences_but_not_the_studys_answers_is_not_used(
    studio_with, monkeypatch
):
    monkeypatch.setattr("fast_core.discovery.first_round.MAX_JUDGED", 16)
    with studio_with(reads_whole_answers=False) as studio:
        found = studio.discover()
    assert "100% of known pairs of sentences" in found.notes[1]
    assert "That fails the check. The entailment model scores instead." in found.notes
    assert "judge" not in {feature.scorer for feature in found.features}
