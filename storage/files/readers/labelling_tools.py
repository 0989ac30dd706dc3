"""The exports of labelling tools. Each keeps a task's texts apart from people's answers to it."""

from collections import defaultdict
from collections.abc import Iterator

from fast_core.errors import StudioError
from storage.files.choices import ChoiceReader, as_score, word_label
from storage.files.columns import KEPT_PREFIX, LABEL_FIELDS, field_of, find_layout, set_aside
from storage.files.conversations import as_id, as_text, parsed
from storage.files.table import BadRow, Record, Table, compact, is_blank, quote, without

# A task's own data fills none of these.
ANSWERED = {"annotator", "status", "rejected", *LABEL_FIELDS}


def with_its_one_choice(table: Table, **columns: str) -> Table:
    """Researchers name a tool's questions as they like. The one answered "A" or "left" is read."""
    table = table.assuming(None, **columns)
    layout = find_layout(table)
    if LABEL_FIELDS & {*layout, *table.columns}:
        return table
    is_word = ChoiceReader(table, layout).is_word
    unread = [
        name for name in table.header if name not in layout.values() and KEPT_PREFIX not in name
    ]
    found = [name for name in unread if (cells := table.values(name)) and all(map(is_word, cells))]
    return table.assuming(choice=found[0]) if len(found) == 1 else table


def label_studio(table: Table) -> Table | None:
    if not (table.holds("data", dict) and "annotations" in table.header):
        return None

    def annotations(task: Record) -> Iterator[Record]:
        data = set_aside(task["data"], ANSWERED) | ({"task_id": task["id"]} if "id" in task else {})
        if not task.get("annotations"):
            yield data
        for annotation in task.get("annotations") or ():
            person = annotation.get("completed_by")
            if isinstance(person, dict):
                person = person.get("email") or person["id"]
            about = {
                name: annotation[name] for name in ("created_at", "lead_time") if name in annotation
            }
            about |= {"annotator": person, "was_cancelled": annotation.get("was_cancelled")}
            yield _with_results(data, annotation.get("result") or []) | about

    return table.expand(annotations)


def _with_results(data: Record, results: list[Record]) -> Record:
    """A column for each control. A pairwise one, or else the only choices one, is the choice."""
    choosing = [one for one in results if one["type"] == "pairwise"]
    choosing = choosing or [one for one in results if one["type"] == "choices"]
    record = dict(data)
    for result in results:
        value = result["value"]
        given = value.get("selected", value.get(result["type"], value.get("text", value)))
        if result["type"] == "ranker":
            if list(given) != [result["from_name"]]:
                raise BadRow("its ranker sorts items into buckets, which are no order.")
            [order] = given.values()
            [items] = [
                name
                for name, cell in data.items()
                if isinstance(cell, list) and cell and "id" in cell[0]
            ]
            record["responses"] = [
                {
                    "text": item.get("body", item.get("html")),
                    "title": item.get("title"),
                    "rank": order.index(item["id"]) + 1,
                }
                for item in record.pop(items)
            ]
        elif choosing == [result]:
            record["choice"] = None if given == "none" else given
        else:
            is_one = isinstance(given, list) and len(given) == 1
            record[result.get("from_name", "result")] = given[0] if is_one else given
    return record


def flat_label_studio(table: Table) -> Table | None:
    """Its CSV and JSON-MIN, which do not say which columns are the answers."""
    return (
        with_its_one_choice(table) if table.has("annotation_id", "annotator", "lead_time") else None
    )


def argilla(table: Table) -> Table | None:
    users = ".responses.users"
    flattened = [name.removesuffix(users) for name in table.header if name.endswith(users)]
    if not (flattened or (table.holds("fields", dict) and "responses" in table.header)):
        return None

    def answers(record: Record) -> Iterator[tuple[str, Record]]:
        for question in flattened:
            people = parsed(record.get(question + users)) or []
            values = parsed(record.get(f"{question}.responses")) or []
            statuses = parsed(record.get(f"{question}.responses.status")) or [None] * len(people)
            for person, value, status in zip(people, values, statuses, strict=True):
                yield question, {"user_id": person, "value": value, "status": status}
        responses = {} if flattened else record.get("responses") or {}
        if isinstance(responses, dict):
            yield from (
                (question, one) for question in responses for one in responses[question] or ()
            )
        else:  # Version 1 lists them by person.
            yield from (
                (name, one | answer)
                for one in responses
                for name, answer in (one.get("values") or {}).items()
            )

    def by_person(record: Record) -> list[Record]:
        if flattened:  # Suggestions are a model's, and `status` says only whether it is complete.
            fields = {
                name: record[name]
                for name in record
                if ".responses" not in name and ".suggestion" not in name
            }
        else:
            rest = {"id": record.get("id"), "external_id": record.get("external_id")} | (
                parsed(record.get("metadata")) or {}
            )
            fields = record["fields"] | {
                KEPT_PREFIX + name: rest[name] for name in rest if rest[name] is not None
            }
        people: dict[str, Record] = defaultdict(
            lambda: set_aside(without(fields, "status"), ANSWERED)
        )
        for question, answer in answers(record):
            value = answer["value"]
            is_ranking = isinstance(value, list) and len(value) > 1
            given = {"annotator": answer["user_id"], "status": answer.get("status")}
            if is_ranking and (field_of(question) in LABEL_FIELDS or _names_responses(value)):
                question = "ranking"
            people[as_text(answer["user_id"])] |= given | {question: value}
        return list(people.values()) or [people[""]]

    return with_its_one_choice(table.expand(by_person))


def _names_responses(items: list) -> bool:
    names = (item.get("value") if isinstance(item, dict) else item for item in items)
    return all(field_of(str(name)).startswith("response_") for name in names)


def prodigy(table: Table) -> Table | None:
    options = [parsed(cell) for cell in table.values("options")]
    if not (
        options
        and isinstance(options[0], list)
        and isinstance(options[0][0], dict)
        and "accept" in table.header
    ):
        return None

    def task(record: Record) -> list[Record]:
        options = {as_text(option["id"]): option for option in parsed(record["options"])}
        accepted = [as_text(one) for one in parsed(record.get("accept")) or ()]
        if unknown := [one for one in accepted if one not in options]:
            raise BadRow(f"it accepts {quote(unknown[0])}, which is not one of its options.")
        flat = set_aside(without(record, "options", "accept", "answer", "_annotator_id"), ANSWERED)
        if isinstance(flat.get("input"), dict):  # As the `compare` recipe has it.
            flat["input"] = flat["input"]["text"]
        flat["annotator"] = record.get("_annotator_id") or record.get("_session_id")
        flat["status"] = record.get("answer")
        choice = None
        for key, option in list(options.items()):  # An option such as "Tie" is no response.
            label = word_label(key) or word_label(as_text(option["text"]))
            if label and label[0] != "pick" and len(options) > 2:
                del options[key]
                choice = label[0] if key in accepted else choice
        responses = [without(one, "id") | {"option_id": one["id"]} for one in options.values()]
        for key, response in zip(options, responses, strict=True):
            response["selected"] = key in accepted if accepted and not choice else None
        return [flat | {"responses": responses, "choice": choice}]

    return table.expand(task).assuming(score="selected")


def _potato_labels(table: Table) -> list[str]:
    """The columns with a Potato export's answers. Its CSV has one for each `scheme.label`."""
    if table.holds("label_annotations", dict):  # Version 1.
        return ["label_annotations"]
    if not table.has("instance_id"):
        return []
    if table.holds(labels := table.column("labels"), dict):
        return [labels]
    return [name for name in table.header if "." in name] if table.has("user_id") else []


def potato(table: Table) -> Table | None:
    """The export names its items by id. Their texts are in the task's data file."""
    if not (columns := _potato_labels(table)):
        return None
    items: dict[str, Record] = {}
    has_texts = any(field_of(name).startswith("response") for name in table.header)
    for other in () if has_texts else table.neighbours():
        key = "" if _potato_labels(other) else other.column("id", "instance_id", "item_id")
        for _, item in other.records if key else ():
            if isinstance(item, dict) and items.setdefault(as_id(item.get(key)), item) != item:
                raise StudioError(
                    f"two of the items that it labels have the id {quote(item[key])}."
                )
    if not (has_texts or items):
        raise StudioError(
            "it is a Potato export, which holds no prompts or responses. "
            "Import it together with the task's data file."
        )
    id_column = table.column("instance_id", "id")

    def annotation(record: Record) -> list[Record]:
        if not has_texts and as_id(record[id_column]) not in items:
            raise BadRow(f"no other file has an item {quote(record[id_column])}.")
        schemes: Record = defaultdict(dict)
        for column in columns:
            scheme, dot, label = column.partition(".")
            if dot:
                schemes[scheme][label] = record.get(column)
            else:
                schemes |= record.get(column) or {}
        of_the_page = ("displayed_text", "span_annotations", "spans", "links", "behavioral_data")
        flat = set_aside(items.get(as_id(record[id_column]), {}), ANSWERED)
        flat |= without(record, *columns, *of_the_page)
        if not table.has("user_id") and table.path.stem == "annotated_instances":
            flat["annotator"] = table.path.absolute().parent.name  # Version 1 has a folder each.
        for scheme, labels in schemes.items():
            flat["choice" if len(schemes) == 1 else scheme] = _potato_answer(labels or {})
            flat |= {"strength": labels["scale_value"]} if "scale_value" in (labels or {}) else {}
        return [flat]

    return with_its_one_choice(table.expand(annotation))


def _potato_answer(labels: Record) -> object:
    given = {
        name: value for name, value in labels.items() if value not in (None, "", False, "false")
    }
    by_name = {compact(name): value for name, value in labels.items()}
    if (scale := as_score(by_name.get("scalevalue"))) is not None:  # Below zero is the first.
        return "tie" if scale == 0 else "ab"[scale > 0]
    return by_name.get("selection", list(given))


def open_webui(table: Table) -> Table | None:
    """A thumb on a message is set against the other answers to its turn. No thumb counts as 0."""
    data = table.values("data")
    if not (table.has("meta", "user_id") and table.holds("data", dict) and "rating" in data[0]):
        return None

    def messages_of(feedback: Record) -> Record:
        if not feedback.get("snapshot"):
            raise BadRow("its feedback was saved without the chat, so its texts are not there.")
        return feedback["snapshot"]["chat"]["chat"]["history"]["messages"]

    def turn_of(feedback: Record) -> tuple:
        asked = messages_of(feedback)[feedback["meta"]["message_id"]]["parentId"]
        return feedback["user_id"], feedback["meta"].get("chat_id"), asked

    def compared(feedbacks: list[Record]) -> list[Record]:
        person, chat, asked = turn_of(feedbacks[0])
        thumbs = {one["meta"]["message_id"]: one["data"]["rating"] for one in feedbacks}
        messages = {
            key: message
            for one in feedbacks
            for key, message in messages_of(one).items()
            if message
        }
        turns = [messages[asked]]
        while turns[0].get("parentId") and len(turns) <= len(messages):
            turns.insert(0, messages[turns[0]["parentId"]])
        responses = [
            {"text": message["content"], "model": message.get("model"), "thumb": thumbs.get(key, 0)}
            for key, message in messages.items()
            if message.get("parentId") == asked
            and not (message.get("error") or is_blank(message["content"]))
        ]
        if not any(one["thumb"] for one in responses):  # The thumb was on an answer that failed.
            responses = [without(one, "thumb") for one in responses]
        return [{"annotator": person, "prompt": turns, "responses": responses, "chat_id": chat}]

    return table.merge(turn_of, compared).assuming(score="thumb")
