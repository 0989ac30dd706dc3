"""Rows as the records that exports hold: our own format, and preference pairs for TRL."""

from collections.abc import Iterable

from fast_core.data import Prompt, Row


def row_record(row: Row) -> dict[str, object]:
    """The record that `read_rows` turns back into this row."""
    one_turn = len(row.prompt) == 1 and row.prompt[0].role == "user"
    record: dict[str, object] = {
        "annotator": row.annotator,
        "prompt": row.prompt[0].content if one_turn else _messages(row.prompt),
    }
    if len(row.responses) == 2:
        record["response_a"], record["response_b"] = row.responses
    elif row.responses:
        record["responses"] = list(row.responses)
    if row.chosen_index is None:
        record["choice"] = row.choice
    elif len(row.responses) == 2:
        record["choice"] = "ab"[row.chosen_index]
    else:
        record["chosen_index"] = row.chosen_index
    if row.group is not None:
        record["group"] = row.group
    if row.comment:
        record["comment"] = row.comment
    return record


def preference_records(rows: Iterable[Row]) -> list[dict[str, object]]:
    """TRL's conversational preference format: one record for each response that lost to a pick."""
    return [
        {
            "prompt": _messages(row.prompt),
            "chosen": [{"role": "assistant", "content": row.responses[row.chosen_index]}],
            "rejected": [{"role": "assistant", "content": rejected}],
            "annotator": row.annotator,
        }
        for row in rows
        if row.chosen_index is not None
        for at, rejected in enumerate(row.responses)
        if at != row.chosen_index
    ]


def _messages(prompt: Prompt) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.content} for turn in prompt]
