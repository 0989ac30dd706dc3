"""The one way in for pages: a method for each thing that a page shows or does.

Pages import nothing else of the application or the storage, so the values that they draw are
named here too.
"""

from annotation.answering.answers import MOST_TOKENS, Comparison
from annotation.answering.blind_test import BlindTest
from annotation.answering.sliders import COUNT as SLIDER_COUNT
from annotation.answering.sliders import LIMIT as SLIDER_LIMIT
from annotation.answering.sliders import Slider
from annotation.answering.writing import Answer, Writing
from annotation.benchmark import tables as benchmark_tables
from annotation.benchmark.results import FINGERPRINT, Generations, Matrix, Results
from annotation.commands import FileToImport
from annotation.labelling.people import AlreadyJoined
from annotation.labelling.queues import Click, Undo, Vote
from annotation.learning.feature_sets import Wording
from annotation.learning.profiles import Weight
from annotation.operations.exporting import TABLES
from annotation.operations.mending import StoredQuestion
from annotation.operations.report import StudyReport
from annotation.runtime.streaming import Event, Failed, Finished
from annotation.service.features import FeatureList, Features, FeatureView, Versions
from annotation.service.hosting import Hosting
from annotation.service.labelling import AfterClick, Labelling, LabelView
from annotation.service.personal import ChatOptions, Personal
from annotation.service.research import Research
from annotation.service.room import Room
from annotation.workspace import Workspace
from storage.features import FeatureSet
from storage.files import FIELDS
from storage.files.advice import Controls
from storage.people import Person
from storage.profiles import SavedProfile
from storage.study import LOGS

__all__ = [
    "FIELDS",
    "FINGERPRINT",
    "LOGS",
    "MOST_TOKENS",
    "SLIDER_COUNT",
    "SLIDER_LIMIT",
    "TABLES",
    "AfterClick",
    "AlreadyJoined",
    "Answer",
    "BlindTest",
    "ChatOptions",
    "Click",
    "Comparison",
    "Controls",
    "Event",
    "Failed",
    "FeatureList",
    "FeatureSet",
    "FeatureView",
    "FileToImport",
    "Finished",
    "Generations",
    "LabelView",
    "Matrix",
    "Person",
    "Results",
    "SavedProfile",
    "Service",
    "Slider",
    "StoredQuestion",
    "StudyReport",
    "Undo",
    "Versions",
    "Vote",
    "Weight",
    "Wording",
    "Writing",
    "benchmark_tables",
]


class Service:
    def __init__(self, space: Workspace) -> None:
        self.hosting = Hosting(space)
        self.labelling = Labelling(space.study, space.queues, space.clicks, space.host)
        self.personal = Personal(space)
        self.research = Research(space)
        self.features = Features(space)
        self.room = Room(space.study, space.caches, space.jobs)
