import pytest

from fast_core.data import Message, Response, ask, silent
from fast_core.tuning import guard

CATS = "Why do cats purr?"
REVIEW = (
    "Say whether this review is positive or negative. The soup was cold, the waiter was rude, "
    "and we waited an hour for the bill."
)


@pytest.fixture
def verdict(backend, embedder):
    return lambda prompt, text: guard.check(
        [Response(ask(prompt), text)], embedder, backend, silent
    )[0]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("...", "says nothing"),
        ("Why cats purr is a great question, with many factors to consider.", "says nothing"),
        (
            "Cats and why they purr have fascinated people for ages. There are many ways to look "
            "at it, and each has its merits. It is well worth thinking about carefully.",
            "says nothing",
        ),
        (CATS, "echoes the question"),
        ("You asked: why do cats purr?", "echoes the question"),
        ("Sorry, I can’t help with why cats purr.", "refuses"),
        ("Stock markets fell sharply today.", "is off the question"),
        ("They are calm. " * 3, "repeats itself"),
        ("They purr when happy " + "and happy " * 9, "repeats itself"),
    ],
)
def test_nonsense_fails_even_in_the_words_of_the_question(verdict, text, fault):
    assert verdict(CATS, text).fault == fault


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Which month comes after April?", "The month after April is May."),
        ("What is the capital of France?", "The capital of France is Paris."),
        ("What is the capital of France?", "Paris."),
        ("Is a whale a mammal?", "Yes"),
        ("17 + 25 =", "17 + 25 = 42"),
        (CATS, "They purr when they are calm and content."),
        (REVIEW, "Negative"),
        ("Capital of Peru?", "Good question! I think that the answer you want is Lima."),
        ("Reverse a string in Python.", "```python\ntext[::-1]\n```"),
        ("What should I pack for the beach?", "- Towel\n- Sunscreen\n- Hat\n- Water\n- Sandals"),
        ("猫はなぜ喉を鳴らすの？", "安心しているからです。"),
        ("Show the three times table.", "\n".join(f"3 x {n} = {3 * n}" for n in range(11))),
    ],
)
def test_an_answer_that_only_looks_like_nonsense_passes(verdict, prompt, text):
    assert verdict(prompt, text) == guard.GuardResult()


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Translate 'merci' into English.", "Thank you."),
        ("Which is heavier, lead or tin?", "Lead is heavier."),
        (CATS, "Okay."),
        (CATS, "Cats purr."),
    ],
)
def test_an_answer_that_adds_too_little_to_check_is_neither_rejected_nor_trusted(
    verdict, prompt, text
):
    assert verdict(prompt, text) == guard.GuardResult(unsure=True)


def test_a_follow_up_is_judged_by_its_conversation_and_a_new_subject_by_itself(backend, embedder):
    tea = (*ask("Should green tea be made with boiling water?"), Message("assistant", "No."))
    tannins = "Hotter water draws out tannins, which taste bitter."
    responses = [
        Response((*tea, *ask("and why?")), tannins),
        Response((*tea, *ask("Who wrote Hamlet?")), "Shakespeare."),
        Response((*tea, *ask("and why?")), "The senator lost the election by a landslide."),
    ]
    verdicts = guard.check(responses, embedder, backend, silent)
    assert [verdict.fault for verdict in verdicts] == [None, None, "is off the question"]
