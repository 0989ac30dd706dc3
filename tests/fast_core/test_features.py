import pytest

from fast_core.features import an_answer_that, phrase


@pytest.mark.parametrize(
    ("end", "alone"),
    [
        ("a bulleted list", "a bulleted list"),
        ("one that is not about food", "not about food"),
        ("one that suggests something risky", "suggests something risky"),
    ],
)
def test_an_end_can_stand_alone_as_a_label(end, alone):
    assert phrase(end) == alone


def test_ends_of_style_and_of_content_join_into_one_sentence():
    ends = ["a bulleted list", "one that suggests something risky"]
    assert an_answer_that(ends) == "an answer that is a bulleted list and suggests something risky"
