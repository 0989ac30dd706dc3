import pytest

from annotation.labelling import people
from annotation.learning import profiles
from fast_core.errors import StudioError


@pytest.mark.parametrize(
    ("taste", "feature", "sign"),
    [(lambda text: -len(text), "Length", -1), (lambda text: text.count("\n"), "Lists", 1)],
    ids=["brevity", "lists"],
)
def test_a_profile_names_the_persons_taste(space, label, taste, feature, sign):
    person = label(space, "Ada", 24, taste)
    profile = profiles.profile(space.study, space.analyse(space.client()), person)
    strongest = profile.weights[0]
    assert strongest.feature == feature
    assert strongest.sure
    assert strongest.weight * sign > 0
    assert profile.held_out.clear
    assert "all-MiniLM-L6-v2" in profile.scored_by


def test_a_person_with_no_labels_is_told_so(counted):
    person = people.join(counted.study, "Ada")
    with pytest.raises(StudioError, match="Ada has no labels yet"):
        profiles.profile(counted.study, counted.analyse(counted.client()), person)


def test_evidence_and_the_waterfall_agree_with_the_labels(counted, label):
    person = label(counted, "Ada", 12)
    analysis = counted.analyse(counted.client())
    fitted = profiles.fit(counted.study, analysis, person)
    support, against, counts = profiles.evidence(analysis, fitted, column=0)
    assert counts == (12, 0)
    assert against == []
    assert len(support) == 3
    for evidence in support:
        assert len(evidence.picked) > len(evidence.passed_over[0])

    shares, probability = profiles.explain(analysis, fitted.belief, 0, 1)
    lead = sum(shares.values())
    z = analysis.scored.z
    assert lead == pytest.approx((z[0] - z[1]) @ fitted.belief.weights)
    assert (probability > 0.5) == (lead > 0)
