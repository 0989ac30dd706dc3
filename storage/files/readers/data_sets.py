"""Public sets of preferences, as their makers publish them."""

from collections.abc import Iterator

from storage.files.choices import as_score
from storage.files.columns import KEPT_PREFIX, LABEL_FIELDS, find_layout
from storage.files.conversations import as_texts, parsed
from storage.files.table import Record, Table, without


def oasst(table: Table) -> Table | None:
    """Trees of messages, nested or with a row for each. Of a message's replies, rank 0 is best."""
    if not table.has("message_tree_id") or not table.column("parent_id", "tree_state"):
        return None

    def compared(message: Record, turns: list[Record], tree: str) -> Iterator[Record]:
        turns = [*turns, {"role": message["role"], "content": message["text"]}]
        replies = [
            one for one in message.get("replies") or () if str(one.get("deleted")).lower() != "true"
        ]
        if message["role"] == "prompter" and (replies or len(turns) == 1):
            responses = [{"text": one["text"], "rank": one.get("rank")} for one in replies]
            yield {"prompt": turns, "responses": responses, "group": tree}
        for reply in replies:
            yield from compared(reply, turns, tree)

    def nested(messages: list[Record]) -> Iterator[Record]:
        by_id: dict[str, Record] = {one["message_id"]: one | {"replies": []} for one in messages}
        for message in by_id.values():
            if message["parent_id"] in by_id:
                by_id[message["parent_id"]]["replies"].append(message)
        [root] = [one for one in by_id.values() if not one["parent_id"]]
        return compared(root, [], root["message_tree_id"])

    if table.holds("prompt", dict):
        return table.expand(lambda tree: compared(tree["prompt"], [], tree["message_tree_id"]))
    return table.merge(lambda message: message["message_tree_id"], nested)


def prism(table: Table) -> Table | None:
    """Its utterances have a row for each response, and its conversations are brought to that."""
    if table.has("conversation_id", "turn", "user_prompt", "model_response", "score"):
        return table
    if not table.has("conversation_id", "opening_prompt", "conversation_history"):
        return None

    def utterances(record: Record) -> Iterator[Record]:
        rest = without(record, "opening_prompt", "conversation_history")
        for message in parsed(record["conversation_history"]):
            if message["role"] == "user":
                rest["user_prompt"] = message["content"]
            else:
                yield (
                    rest
                    | without(message, "role", "content")
                    | {"model_response": message["content"]}
                )

    return table.expand(utterances)


def arena(table: Table) -> Table | None:
    is_nested = table.has("conversation_a", "conversation_b", "winner")
    return table if is_nested or table.has("winner_model_a", "winner_model_b") else None


def alpaca_eval(table: Table) -> Table | None:
    """Its preference runs from 1 to 2. Version 1 writes 0 where the two outputs are the same."""
    is_theirs = table.has("instruction", "output_1", "output_2", "generator_1", "preference")
    return table.assuming({"0": "tie"}) if is_theirs else None


def auto_j(table: Table) -> Table | None:
    is_theirs = table.has("scenario", "label", "prompt", "response 1", "response 2")
    return table.assuming({"0": "a", "1": "b", "2": "tie"}) if is_theirs else None


def pandalm(table: Table) -> Table | None:
    is_theirs = table.has("cmp_key", "instruction", "response1", "response2", "annotator1")
    return table.assuming({"0": "tie"}) if is_theirs else None


def shp(table: Table) -> Table | None:
    columns = {
        "prompt": "history",
        "response_a": "human_ref_A",
        "response_b": "human_ref_B",
        "choice": "labels",
    }
    return table.assuming({"1": "a", "0": "b"}, **columns) if table.has(*columns.values()) else None


def helpsteer(table: Table) -> Table | None:
    """Other sets' strengths have no sign, or the other one, so only HelpSteer's names are read."""
    column = table.column("preference_strength", "overall_preference")
    if not any(str(cell).startswith("-") for cell in table.values(column)):
        return None
    if LABEL_FIELDS & {*find_layout(table), *table.columns}:
        return None

    def signed(record: Record) -> list[Record]:
        strength = as_score(record.get(column))
        choices: dict[float | None, str | None]
        choices = {None: None, 0: "tie", -100: "both_bad"}  # The last: neither response is valid.
        return [record | {"choice": choices.get(strength, "ab"[(strength or 0) > 0])}]

    return table.expand(signed)


def feedback_forensics(table: Table) -> Table | None:
    """Most of its annotators are principles that a model applied, which are nobody's taste."""
    if not (table.holds("annotators", dict) and table.has("comparisons")):
        return None

    def labels(document: Record) -> Iterator[Record]:
        default = (document.get("metadata") or {}).get("default_annotator")
        people: dict[str, str] = {}
        for key, annotator in document["annotators"].items():
            name = annotator.get("name") or annotator.get("description") or key
            if annotator.get("type") == "human" or key == default:
                people[key] = f"{name} ({key})" if name in people.values() else name
            else:
                table.passed_over.append(name)
        for one in document["comparisons"]:
            pair = {KEPT_PREFIX + name: cell for name, cell in (one.get("metadata") or {}).items()}
            pair |= {"id": one.get("id"), "prompt": one.get("prompt")}
            # Version 1 has `text_a`, and version 2 `response_a`.
            pair |= {f"response_{x}": one.get(f"response_{x}") or one[f"text_{x}"] for x in "ab"}
            votes = {
                people[key]: vote.get("pref")
                for key, vote in one.get("annotations", {}).items()
                if key in people
            }
            yield from [pair | {"annotator": name, "choice": votes[name]} for name in votes] or [
                pair
            ]

    return table.expand(labels)


def llama_factory(table: Table) -> Table | None:
    outputs = table.values("output")
    is_pair = [isinstance(cell, list) and len(as_texts(cell) or ()) == 2 for cell in outputs]
    if not (table.has("instruction", "input") and is_pair and all(is_pair)) or table.columns:
        return None
    return table.expand(
        lambda one: [
            without(one, "output") | dict(zip(("chosen", "rejected"), one["output"], strict=True))
        ]
    )


def langsmith(table: Table) -> Table | None:
    if not (table.holds("inputs", dict) and table.holds("outputs", dict)):
        return None
    return table.expand(
        lambda one: [without(one, "inputs", "outputs") | one["inputs"] | one["outputs"]]
    )
