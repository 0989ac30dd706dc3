import random

import pytest

from annotation import Studio, importing
from annotation.labelling import people
from annotation.learning import built_in, profiles
from annotation.learning.person_fit import Fitted
from fast_core.data import Row, ask
from fast_core.errors import StudioError


@pytest.mark.parametrize(
    ("taste", "feature", "sign"),
    [(lambda text: -len(text), "Length", -1), (lambda text: text.count("\n"), "Lists", 1)],
    ids=["brevity", "lists"],
)
def test_a_profile_names_the_persons_taste(space, label, taste, feature, sign):
    person = label(space, "Ada", 24, taste)
    profile = profiles.profile(
        space.study, Fitted.of(space.study, space.analyse(space.client()), person)
    )
    strongest = profile.weights[0]
    assert strongest.feature == feature
    assert strongest.sure
    assert strongest.weight * sign > 0
    assert profile.verdict == "A clear taste was found."
    assert (profile.likes[0].feature, profile.likes[0].more) == (feature, sign > 0)
    assert [weight.named for weight in profile.weights] == sorted(
        (one.named for one in space.caches.scored.features), reverse=True
    )
    assert "all-MiniLM-L6-v2" in profile.scored_by


@pytest.mark.parametrize(
    ("factor", "end", "words"),
    [
        ("tone", "formal", "formal and impersonal"),
        ("tone", "casual", "casual and chatty"),
        ("depth", "technical", "technical, with precise terms"),
        ("depth", "plain", "plain and free of jargon"),
    ],
)
def test_a_manner_is_called_by_its_own_name_and_not_a_proxys(space, run_of, factor, end, words):
    importing.add_rows(space, run_of("Ada", factor, end, 20))
    assert Studio.within(space).profile("Ada").likes[0].prefers == words


def test_other_peoples_ties_leave_a_profile_as_it_was(space, run_of):
    def profile_after(rows):
        importing.add_rows(space, rows)
        return Studio.within(space).profile("Ada")

    alone = profile_after(run_of("Ada", "structure", "list", 20))
    rng = random.Random(0)
    rows = []
    for number in range(11):
        questions = rng.sample(built_in.questions("everyday"), 30)
        factor, end = rng.choice(list(questions[0]["styles"][0].items()))
        for question in questions:
            places = rng.sample(range(4), 2)
            wanted = [question["styles"][place][factor] == end for place in places]
            label = ("tie", None) if wanted[0] == wanted[1] else ("pick", wanted.index(True))
            pair = tuple(question["responses"][place] for place in places)
            rows.append(Row(ask(question["prompt"]), pair, f"Other {number}", *label))
    together = profile_after(rows)

    assert together.likes[0].feature == alone.likes[0].feature == "Lists"
    assert together.weights[0].weight == pytest.approx(alone.weights[0].weight, rel=0.5)
    sure = {weight.feature for weight in together.weights if weight.sure}
    assert sure - {"On topic"} == {"Lists"}  # The prior itself leans to that one.


def test_a_profile_warns_of_english_counts_in_another_language(counted, label):
    texts = (
        "Den Reis gründlich waschen und dann zehn Minuten im Topf ruhen lassen.",
        "Einfach kochen!",
    )
    rows = [
        Row(ask(f"Wie koche ich Reis für {n} Gäste?"), texts, "Ada", "pick", 0) for n in range(9)
    ]
    label(counted, "Bo", 2)
    assert Studio.within(counted).profile("Bo").warnings == ()
    importing.add_rows(counted, rows)
    [warning] = Studio.within(counted).profile("Ada").warnings
    assert "not in English, but some features count English words" in warning


@pytest.mark.parametrize(("order", "all_fair"), [("fixed", True), ("adaptive", False)])
def test_a_repeat_in_a_fixed_order_is_not_called_hard(counted, label, order, all_fair):
    counted.study.change_settings(order=order, repeat_every=6)
    label(counted, "Ada", 15)
    held_out = Studio.within(counted).profile("Ada").held_out
    assert held_out.picks < 15  # Some were repeats.
    assert (held_out.random_picks == held_out.picks) == all_fair


def test_somebody_who_joined_after_the_last_refit_has_a_profile(counted, label):
    earlier = counted.analyse(counted.client())
    profile = profiles.profile(
        counted.study, Fitted.of(counted.study, earlier, label(counted, "Ada", 3))
    )
    assert profile.fingerprint == counted.analyse(counted.client()).fingerprint


def test_a_person_with_no_labels_is_told_so(counted):
    person = people.join(counted.study, "Ada")
    with pytest.raises(StudioError, match="Ada has no labels yet"):
        profiles.profile(
            counted.study, Fitted.of(counted.study, counted.analyse(counted.client()), person)
        )


def test_evidence_and_the_waterfall_agree_with_the_labels(counted, label):
    person = label(counted, "Ada", 12)
    analysis = counted.analyse(counted.client())
    fitted = Fitted.of(counted.study, analysis, person)
    support, against, counts = profiles.evidence(fitted, column=0)
    assert counts == ({"questionnaire": 12}, {})
    assert against == []
    assert len(support) == 3
    for evidence in support:
        assert len(evidence.picked) > len(evidence.passed_over[0])

    shares, probability = profiles.explain(fitted, 0, 1)
    lead = sum(shares.values())
    z = analysis.scored.z
    assert lead == pytest.approx((z[0] - z[1]) @ fitted.posterior.weights)
    assert (probability > 0.5) == (lead > 0)


@pytest.mark.parametrize("method", ["bayesian", "paper"])
def test_a_saved_profile_and_the_export_keep_the_profiles_intervals(counted, label, method):
    ada = label(counted, "Ada", 12)
    studio = Studio.within(counted)
    studio.fit(method)

    def ends(weights):
        return {one.feature: (one.low, one.high) for one in weights}

    shown = ends(studio.profile("Ada").weights)
    assert (shown["Length"] == (None, None)) == (method == "paper")
    saved = profiles.saved(counted.study, ada.id, 1)
    assert ends(profiles.saved_weights(counted.study, saved)) == shown
    assert {
        row["feature"]: (row["low"], row["high"]) for row in studio._records("weights")
    } == shown
