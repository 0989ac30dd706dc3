"""Put a mistake right in an open study: undo an import, or edit or retire a question."""

from dataclasses import dataclass, replace

from annotation import importing
from annotation.runtime.live_study import LiveStudy
from annotation.workspace import Workspace
from fast_core.data import Prompt, Row, prompt_text, silent
from fast_core.errors import StudioError
from fast_core.text import counted
from storage import edits, exporting, people, undoing
from storage.files.metadata import ids_in
from storage.files.table import check_text, quote
from storage.questions import Questionnaire, dump_prompt
from storage.undoing import Removal

MATCHES_NAMED = 5


@dataclass(frozen=True)
class StoredQuestion:
    key: int
    prompt: Prompt
    responses: tuple[str, ...]
    retired: bool

    @property
    def texts(self) -> list[str]:
        """Its messages and then its responses. An edit names one by its place here."""
        return [*(turn.content for turn in self.prompt), *self.responses]


def describe(removal: Removal) -> tuple[str, list[str]]:
    """What goes, as a list in words, and sentences on what else changes or stays."""
    going = (
        f"{counted(removal.labels, 'label')}, {counted(removal.people, 'person', 'people')}, "
        f"{counted(removal.questions, 'question')} and {counted(removal.responses, 'response')}"
    )
    notes = []
    if removal.adapters:
        notes.append(f"{counted(removal.adapters, 'adapter goes', 'adapters go')} too.")
    if removal.edits:
        changes = counted(removal.edits, "change is", "changes are")
        notes.append(f"In stored labels, texts and marks, {changes} taken back.")
    if removal.features:
        notes.append("Its features give way to the earlier ones, unless they were changed since.")
    if removal.shared_labels:
        notes.append(
            f"{counted(removal.shared_labels, 'label stays', 'labels stay')}: shared with "
            "another import, or changed in the app."
        )
    if removal.labels_set_aside:
        notes.append(
            f"Labels given in the app on those responses ({removal.labels_set_aside:,}) no longer "
            "count. The `labels` export keeps them with their texts, and they count again if the "
            "same texts are imported again."
        )
    return going, notes


def undo_import(space: Workspace, number: int) -> Removal:
    study, caches = space.study, space.caches
    going = undoing.preview(study, number)
    study.check_room_to_erase()
    _stop_work_on(space, going)
    # No click may land on a pair between its removal and the reload.
    with (
        caches.preparing(silent),
        caches.fitting,
        study.importing,
        study.editing_features,
        study.clicking,
    ):
        try:
            removal = undoing.undo(study, number)
        finally:  # The rows may be gone even if the file could not be rewritten.
            caches.scored = caches.analysis = None
            study.reload_questionnaire()
            space.queues.histories.forget()
            study.mark_changed()
    if caches.ahead_of_need:  # A served study is never empty.
        importing.add_everyday(space)
    return removal


def _stop_work_on(space: Workspace, going: Removal) -> None:
    """Stop the jobs that may hold what an undoing removes."""
    takes_texts = going.questions or going.responses or going.edits or going.features
    for person in people.annotators(space.study):
        if takes_texts or person.id in going.person_ids:
            space.jobs.cancel_for(person.id)
    while shared := space.jobs.active():  # One may start the next as it ends.
        space.jobs.cancel(shared[0])


def question(study: LiveStudy, key: int | None) -> StoredQuestion:
    questionnaire = study.questionnaire
    if key not in questionnaire.question_ids:
        raise StudioError("Choose one of the study's questions first.")
    place = questionnaire.question_ids.index(key)
    stored = questionnaire.questions[place]
    return StoredQuestion(key, stored.prompt, stored.responses, bool(questionnaire.retired[place]))


def _places(questionnaire: Questionnaire) -> list[int]:
    """The questions that a researcher can see: those in the study, and the retired ones."""
    return sorted({*questionnaire.in_study, *questionnaire.retired.nonzero()[0].tolist()})


def search(study: LiveStudy, words: str) -> dict[int, Prompt]:
    """The questions with this id of the researcher's, else this prompt, else these words in it."""
    with study.importing:
        questionnaire = study.questionnaire
        every = exporting.every_question(study, questionnaire)
        by_row_id = exporting.questions_with_id(study, words.strip())
    rows = {questionnaire.question_ids[place]: every[place] for place in _places(questionnaire)}

    def has_the_id(key: int, row: Row) -> bool:
        return key in by_row_id or words.strip() in ids_in(row.kept)

    def is_the_prompt(_: int, row: Row) -> bool:
        return words == row.prompt[-1].content

    def has_the_words(_: int, row: Row) -> bool:
        return words.casefold() in prompt_text(row.prompt).casefold()

    for matches in (has_the_id, is_the_prompt, has_the_words):
        if found := {key: row.prompt for key, row in rows.items() if matches(key, row)}:
            return found
    return {}


def find(study: LiveStudy, words: str) -> StoredQuestion:
    found = search(study, words) if words.strip() else {}
    if not found:
        raise StudioError(f"No question has the id or the words {quote(words)}.")
    if len(found) > 1:
        some = [quote(prompt[-1].content) for prompt in found.values()][:MATCHES_NAMED]
        raise StudioError(
            f"{len(found):,} questions match {quote(words)}, such as {', '.join(some)}. "
            "Give more of the prompt's words."
        )
    return question(study, next(iter(found)))


def edit(space: Workspace, key: int | None, place: int, text: str) -> StoredQuestion:
    """Reword one of a question's texts. Its labels stay with it."""
    check_text(text)
    study = space.study
    with study.importing:
        old = question(study, key)
        questionnaire = study.questionnaire
        if not 0 <= place < len(old.texts):
            raise StudioError(f"That question has {counted(len(old.responses), 'response')}.")
        if text == old.texts[place]:
            return old
        kind: edits.Kind
        if place < len(old.prompt):
            turns = list(old.prompt)
            turns[place] = replace(turns[place], content=text)
            if not text.strip():
                raise StudioError("A prompt cannot be empty. To take a question out, retire it.")
            if tuple(turns) in (questionnaire.prompts[other] for other in _places(questionnaire)):
                raise StudioError("Another question reads so already. Retire one of the two.")
            kind, change = "prompt", {old.key: dump_prompt(tuple(turns))}
        else:
            if text in old.responses:
                raise StudioError("Another of its responses reads so already.")
            members = questionnaire.members[questionnaire.question_ids.index(old.key)]
            response = int(questionnaire.ids[members[place - len(old.prompt)]])
            kind, change = "response", {response: text}
        return _apply(space, old.key, kind, change)


def set_retired(space: Workspace, key: int | None, retired: bool) -> StoredQuestion:
    study = space.study
    with study.importing:
        old = question(study, key)
        if retired and not old.retired and len(study.questionnaire.in_study) < 2:
            raise StudioError("A study needs a question. Import another before retiring this one.")
        return _apply(space, old.key, "retired", {old.key: str(retired).lower()})


def _apply(space: Workspace, key: int, kind: edits.Kind, change: dict[int, str]) -> StoredQuestion:
    study = space.study
    with study.transaction() as cursor:
        edits.apply(cursor, kind, change)
    study.reload_questionnaire()
    study.mark_changed()
    space.prepare_ahead(space.client())
    return question(study, key)
