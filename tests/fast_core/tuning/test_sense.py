import numpy as np
import pytest

from fast_core.data import Message, Response, ask, silent
from fast_core.tuning import sense

CATS = "Why do cats purr?"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("...", "says nothing"),
        ("Yes.", "says nothing"),
        ("Why cats purr is a great question, with many factors to consider.", "says nothing"),
        ("You asked: why do cats purr?", "echoes the question"),
        ("Cats purr.", "echoes the question"),
        ("Sorry, I can’t help with feline matters.", "refuses"),
        ("They are calm. " * 3, "repeats itself"),
        ("They purr when happy " + "and happy " * 9, "repeats itself"),
    ],
)
def test_nonsense_fails_however_close_it_is_to_the_prompt(text, fault):
    assert sense.verdict(ask(CATS), text, cosine=0.9).fault == fault


@pytest.mark.parametrize(
    ("prompt", "text", "cosine"),
    [
        ("Is a whale a mammal?", "Yes", 0.0),
        ("What is 6 times 7?", "42", 0.0),
        (CATS, "Because they are happy.", 0.3),
        ("Hi!", "Hello! How can I help you?", 0.0),
        ("Is Bern in Switzerland?", "Yes, Bern is in Switzerland.", 0.9),
        ("Which is heavier, lead or tin?", "Lead is heavier.", 0.9),
        ("Fix the grammar: cats is purring", "Cats are purring.", 0.9),
        ("Capital of Peru?", "Good question! I think that the answer you want is Lima.", 0.5),
        ("I want a refund.", "I can't provide one, but a new kettle is on its way.", 0.5),
        ("猫はなぜ喉を鳴らすの？", "安心しているからです。", 0.5),
        ("Show the three times table.", "\n".join(f"3 x {n} = {3 * n}" for n in range(11)), 0.5),
    ],
)
def test_an_answer_that_only_looks_like_nonsense_passes(prompt, text, cosine):
    assert sense.verdict(ask(prompt), text, cosine) == sense.Verdict()


def test_a_closer_rival_shows_up_a_stray_answer_but_not_a_short_one_and_an_echo_is_no_rival():
    texts = ["Dogs bark at the postman.", "Contentment.", "They purr when calm.", CATS]

    def faults(cosines):
        return [one.fault for one in sense.among_rivals(ask(CATS), texts, np.array(cosines))]

    assert faults([0.25, 0.25, 0.8, 1.0])[:3] == ["is off the question", None, None]
    assert faults([0.25, 0.25, 0.5, 1.0])[:3] == [None, None, None]


def test_a_follow_up_is_judged_by_its_conversation_and_a_new_subject_by_itself(backend, embedder):
    tea = (*ask("Should green tea be made with boiling water?"), Message("assistant", "No."))
    tannins = "Hotter water draws out tannins, which taste bitter."
    responses = [
        Response((*tea, *ask("and why?")), tannins),
        Response((*tea, *ask("Who wrote Hamlet?")), "Shakespeare."),
        Response((*tea, *ask("and why?")), "The senator lost the election by a landslide."),
    ]
    verdicts = sense.check(responses, embedder, backend, silent)
    assert [verdict.fault for verdict in verdicts] == [None, None, "is off the question"]
