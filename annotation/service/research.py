"""What a researcher sees of a study's people and data, and does with them."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from annotation import commands
from annotation.answering import adapters
from annotation.benchmark import results
from annotation.commands import FileToImport
from annotation.labelling import people
from annotation.labelling.overview import LiveOverview, Overview
from annotation.learning import evaluating, feature_sets, findings, fingerprints, profiles, steps
from annotation.learning.analysis import Scored
from annotation.operations import mending
from annotation.operations.importing import Imported
from annotation.operations.mending import StoredQuestion
from annotation.operations.report import StudyReport
from annotation.runtime import streaming
from annotation.runtime.streaming import Event
from annotation.workspace import Workspace
from fast_core.data import Prompt, Response
from fast_core.errors import StudioError
from fast_core.evaluation.tastes import Tastes
from storage import profiles as stored
from storage.files import read_header
from storage.people import Person, annotators
from storage.profiles import SavedProfile
from storage.settings import Settings
from storage.undoing import PastImport


@dataclass(frozen=True)
class PersonView:
    person: Person
    everybody: list[Person]  # With labels.
    profile: profiles.Profile
    adapter: adapters.Tuning | None
    learning_curve: dict[str, dict[int, float]]
    saved: list[SavedProfile]
    questions: dict[int, Prompt]  # Those with responses, by their number.
    first_question: int  # One that this person labelled.


@dataclass(frozen=True)
class SavedView:
    weights: tuple[profiles.Weight, ...]
    changes: list[str]  # Why it is out of date, if it is.


@dataclass(frozen=True)
class WhyView:
    first: Response
    second: Response
    shares: dict[str, float]  # Of the first one's lead in reward, by feature.
    probability: float  # That the first is picked.


class Research:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._study = space.study
        self._caches = space.caches
        self._overview = LiveOverview(space.study)

    @property
    def settings(self) -> Settings:
        return self._study.settings

    def change_settings(self, **changes: object) -> None:
        self._study.change_settings(**changes)

    def overview_since(self, revision: int, urgent: bool) -> Overview | None:
        return self._overview.since(revision, urgent)

    def person(self, person_id: int | None) -> Person:
        return self._study.person(person_id)

    def person_named(self, name: str | None) -> Person:
        if not name:
            raise StudioError("Choose a person first.")
        return self._study.person_named(name)

    def set_excluded(self, person: Person, excluded: bool) -> None:
        people.set_excluded(self._study, person, excluded)

    def reissue_link(self, person: Person) -> str:
        return people.reissue_link(self._study, person)

    def erase(self, person: Person, typed_name: str) -> str:
        if typed_name.strip() != person.name.strip():
            raise StudioError(f"Type {person.name} exactly to erase them. Nothing was erased.")
        message = people.erase(self._study, self._space.jobs, self._space.queues.trails, person)
        if self._caches.scored:
            steps.refit(self._study, self._caches)  # So that no chart shows them a moment longer.
        return message

    def person_view(self, person_id: int | None) -> PersonView:
        """Describe this person or, if they have no labels, the first who has."""
        analysis = self._caches.ready()
        # The analysis may be older than somebody's being left out or erased.
        latest = {person.id: person for person in annotators(self._study)}
        everybody = [latest[person_id] for person_id in analysis.rows if person_id in latest]
        if not everybody:
            raise StudioError("Nobody has labelled anything yet.")
        person = next((person for person in everybody if person.id == person_id), everybody[0])
        profile = profiles.profile(self._study, analysis, person)  # Saves it, so before `history`.
        questionnaire = analysis.scored.questionnaire
        first_response = analysis.choices_of(person.id).shown[0, 0]
        return PersonView(
            person=person,
            everybody=everybody,
            profile=profile,
            adapter=adapters.latest(self._study, person),
            learning_curve=profiles.learning_curve(analysis, person),
            saved=stored.history(self._study, person.id),
            questions={
                number: prompt
                for number, prompt in enumerate(questionnaire.prompts)
                if questionnaire.members[number]
            },
            first_question=int(questionnaire.owner[first_response]),
        )

    def saved_profile(self, person_id: int, profile_id: int) -> SavedView:
        old = profiles.saved(self._study, person_id, profile_id)
        return SavedView(
            profiles.saved_weights(self._study, old), profiles.what_changed(self._study, old)
        )

    def evidence(
        self, person_id: int, feature_name: str
    ) -> tuple[list[profiles.Evidence], list[profiles.Evidence], tuple[int, int]]:
        analysis = self._caches.ready()
        fitted = profiles.fit(self._study, analysis, self.person(person_id))
        column = feature_sets.column_of(analysis.scored.features, feature_name)
        return profiles.evidence(analysis, fitted, column)

    def responses_to(self, question: int) -> dict[int, str]:
        """A question's responses, by their row of the scores."""
        questionnaire = self._caches.ready().scored.questionnaire
        return {row: questionnaire.responses[row].text for row in questionnaire.members[question]}

    def why(self, person_id: int, first: int, second: int) -> WhyView:
        analysis = self._caches.ready()
        belief = profiles.fit(self._study, analysis, self.person(person_id)).belief
        shares, probability = profiles.explain(analysis, belief, first, second)
        responses = analysis.scored.questionnaire.responses
        return WhyView(responses[first], responses[second], shares, probability)

    def everybody(self) -> tuple[Tastes, Scored]:
        """The tastes of all who are not left out, and the scores that they rest on."""
        analysis = self._caches.ready()
        tastes = analysis.tastes()
        if tastes is None or len(tastes.names) < 2:
            raise StudioError("These charts appear once two people have labels.")
        return tastes, analysis.scored

    def evaluate(self) -> Generator[Event[evaluating.Evaluation], None, None]:
        space = self._space
        return streaming.events(lambda report: commands.evaluate(space, space.client(report)))

    def population(self) -> Generator[Event[findings.Findings], None, None]:
        space = self._space
        return streaming.events(lambda report: commands.population(space, space.client(report)))

    def what_changed(self, fingerprint: str | None) -> list[str]:
        """Why a result is out of date; empty if it is not, or has no fingerprint."""
        if not fingerprint:
            return []
        analysis = self._caches.analysis  # It follows the study within seconds, and is at hand.
        return fingerprints.what_changed(fingerprint, analysis.fingerprint) if analysis else []

    def latest_benchmark(self) -> results.Results | None:
        return results.latest(self._study)

    def header_of(self, path: str, encoding: str | None) -> tuple[str, ...]:
        """A file's column names, or none if it cannot be read."""
        try:
            return read_header(Path(path), encoding=encoding)
        except StudioError:  # Its preview says what is wrong.
            return ()

    def import_file(self, file: FileToImport) -> Imported:
        return commands.import_file(self._space, self._space.client(), file)

    def imports(self) -> list[PastImport]:
        return commands.imports(self._space, self._space.client())

    def preview_undo(self, number: int) -> tuple[str, list[str]]:
        """What would go, in words, and notes on the rest."""
        return self._undo(number, preview=True)

    def undo_import(self, number: int) -> tuple[str, list[str]]:
        return self._undo(number, preview=False)

    def _undo(self, number: int, preview: bool) -> tuple[str, list[str]]:
        removal = commands.undo_import(self._space, self._space.client(), number, preview)
        return mending.describe(removal)

    def search_questions(self, words: str) -> dict[int, str]:
        """The last message of each question that matches, by its key."""
        found = mending.search(self._study, words)
        return {key: prompt[-1].content for key, prompt in found.items()}

    def question(self, key: int) -> StoredQuestion:
        return mending.question(self._study, key)

    def edit_question(self, key: int, place: int, text: str) -> None:
        commands.edit_question(self._space, self._space.client(), key, place, text)

    def retire_question(self, key: int, retired: bool) -> StoredQuestion:
        return commands.retire_question(self._space, self._space.client(), key, retired)

    def export(self, table: str, path: Path) -> None:
        commands.export(self._space, self._space.client(), str(path), table)

    def report(self) -> StudyReport:
        return commands.gather_report(self._space, self._space.client())
