import pytest

from annotation.answering import chat


@pytest.mark.parametrize(
    ("draft", "sent"), [("caf\ufffd", "caf"), ("the EN", "the "), ("the ENO", "the ENO")]
)
def test_a_draft_holds_back_what_may_yet_change(draft, sent):
    assert chat.safe_to_send(draft, ["END"]) == sent
