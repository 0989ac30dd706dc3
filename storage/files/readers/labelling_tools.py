"""The exports of labelling tools, survey tools and crowd platforms."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

from fast_core.errors import StudioError
from storage.files.choices import ChoiceReader, as_score, choice_key, word_label
from storage.files.columns import (
    KEPT_PREFIX,
    LABEL_FIELDS,
    all_columns,
    field_of,
    find_layout,
    response_columns,
    set_aside,
)
from storage.files.conversations import as_id, as_text, parsed
from storage.files.table import BadRow, Record, Table, compact, is_blank, quote, without

# A task's own data fills none of these.
ANSWERED = {"annotator", "status", "rejected", *LABEL_FIELDS}

_OPTION = re.compile(r"\s+(?:Response |Answer |Option )?([A-H])[:)]\s+")
# Qualtrics' kinds of response that nobody gave in earnest, as words and as its codes.
_NOT_IN_EARNEST = re.compile(r".*(preview|test|spam).*|1|2|8|9|12|17")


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
    """A thumb on a message is set against any other answers to its turn. No thumb counts as 0."""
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
        turn = {"annotator": person, "prompt": turns, "chat_id": chat}
        edits = [
            [{"text": message["content"], "thumb": 1}, {"text": original, "thumb": 0}]
            for message in messages.values()
            if message.get("parentId") == asked
            and (original := message.get("originalContent")) not in (None, message["content"])
        ]
        return [
            turn | {"responses": responses, "private": True},
            *(turn | {"responses": pair, "private": "edit"} for pair in edits),
        ]

    return table.merge(turn_of, compared).assuming(score="thumb")


def qualtrics(table: Table) -> Table | None:
    """Below the header come the questions' wordings, and in CSV a row of `ImportId`s."""
    person, status = table.column("ResponseId"), table.column("Status")
    if any('{"ImportId"' in str(cell) for row in table.top[1:2] for cell in row.values()):
        extra = table.top[:2]
    elif person and table.column("StartDate", "RecordedDate", "Finished"):
        extra = [row for row in table.top[:1] if row.get(person) == "Response ID"]
    else:
        return None
    headings = extra[0] if extra else {}

    def response(record: Record) -> list[Record]:
        is_trial = bool(_NOT_IN_EARNEST.fullmatch(choice_key(record.get(status))))
        return [without(record, status) | {"withdrawn": is_trial}]

    table = replace(table, records=islice(table.records, len(extra), None)).expand(response)
    if "prompt" not in find_layout(table):
        table = _row_for_each_person(table, headings)
    named = not person or "annotator" in find_layout(table)
    return with_its_one_choice(table if named else table.assuming(annotator=person))


def google_forms(table: Table) -> Table | None:
    """A time, and then a column for each question, which has the question as its heading."""
    time = table.column("Timestamp")
    if not (time and any("?" in name or _OPTION.search(name) for name in table.header)):
        return None
    if find_layout(table).keys() & {"prompt", "rejected", "response_b"}:
        return None
    person = table.column("Username", "Email Address", "Your name", "Name")
    if not (table.values(person) or "annotator" in table.columns):
        numbers = count(1)

        def numbered(record: Record) -> list[Record]:
            return [record | {"annotator": f"Respondent {next(numbers)}, {record[time]}"}]

        table = table.expand(numbered)
    return _row_for_each_person(table, {name: name for name in table.header})


def _row_for_each_person(table: Table, headings: Record) -> Table:
    """Each question is a column, whose heading must read "PROMPT A: FIRST B: SECOND"."""
    pieces = {column: _OPTION.split(str(heading)) for column, heading in headings.items()}
    questions = {
        column: {"prompt": parts[0], "responses": parts[2::2]}
        for column, parts in pieces.items()
        if len(parts) > 3 and "ABCDEFGH".startswith("".join(parts[1::2]))
    }
    if not questions:
        raise StudioError(
            "it has a row for each person, and its headings do not hold the responses. Word each "
            "heading as 'PROMPT A: FIRST RESPONSE B: SECOND RESPONSE', or save a row for each "
            "label with the columns annotator, prompt, response_a, response_b and choice. "
            f"It has {all_columns(table)}."
        )

    def labels(record: Record) -> list[Record]:
        rest = without(record, *questions)
        return [rest | questions[column] | {"choice": record.get(column)} for column in questions]

    return table.expand(labels)


def jspsych(table: Table) -> Table | None:
    """A row for each trial, with the number of the button that was pressed in `response`."""
    if not table.has("trial_type", "trial_index"):
        return None
    button = table.column("response", "button_pressed")
    columns = {"choice": button} if button and "choice" not in find_layout(table) else {}
    if "annotator" not in find_layout(table) and (
        person := table.column("subject_id", "subject", "run_id")
    ):
        columns["annotator"] = person
    table = table.assuming({"0": "a", "1": "b"} if "choice" in columns else None, **columns)
    layout = find_layout(table)
    texts = [*response_columns(layout), layout.get("responses", "")]
    if len(texts) == 1 and "responses" not in layout:
        return table
    # Instructions, consent and the like are trials too, and show no responses.
    return table.expand(lambda one: [] if all(is_blank(one.get(name)) for name in texts) else [one])


def mechanical_turk(table: Table) -> Table | None:
    """A batch's results: the task's `Input.` columns, and the worker's `Answer.` columns."""
    return with_its_one_choice(table) if table.has("WorkerId", "AssignmentStatus") else None
