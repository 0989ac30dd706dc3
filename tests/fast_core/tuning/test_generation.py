from fast_core.data import Decoding, Drafts, ask, silent


def test_answers_written_together_are_those_written_alone_and_stream_as_drafts(backend, toy):
    requests = [(ask("Why?"), None), (ask("How so?"), None)]
    decoding = Decoding(max_tokens=5)
    reported = []
    answers = backend.models.engine(toy, silent).stream(requests, decoding, [0, 0], reported.append)
    for request, answer in zip(requests, answers, strict=True):
        assert backend.models.engine(toy, silent).stream([request], decoding, [0], silent) == [
            answer
        ]

    drafts = [step.samples for step in reported if isinstance(step, Drafts)]
    assert [first.tokens for first, _ in drafts] == [1, 2, 3, 4, 5]
    assert list(drafts[-1]) == answers
