"""Checks of progress, which must be the same from a local worker, a running app and a cluster."""

import pytest

from annotation import Studio
from annotation.answering.writing import Writing
from annotation.runtime import tasks
from fast_core.data import Decoding, Drafts, ask
from fast_core.tuning.presets import Round, TuningProgress

TEA = ask("How do I make tea?")


class Caught(BaseException):
    """Ends a piece of work as Ctrl+C would, and carries the progress that it had reported."""


def first_progress(work, is_wanted):
    """Run `work(report)` until it reports what is wanted, and return that."""

    def report(progress):
        if is_wanted(progress):
            raise Caught(progress)

    with pytest.raises(Caught) as caught:
        work(report)
    return caught.value.args[0]


def has_two_drafts(progress):
    return isinstance(progress, Drafts) and all(sample.text for sample in progress.samples)


def has_an_answer(progress):
    return isinstance(progress, Writing) and progress.answers[0].text


def has_a_round(progress):
    return isinstance(progress, TuningProgress) and progress.rounds


@pytest.fixture
def check_progress(long_runs, toy):
    """check_progress(generate, tune): each takes a report, and does its work for one person."""

    def check(generate, tune):
        [answer] = first_progress(generate, has_an_answer).answers
        assert (answer.route, answer.model) == ("steered", toy)
        assert answer.tokens > 0
        assert answer.prompt_tokens > 0

        tuning = first_progress(tune, has_a_round)
        assert tuning.stage.startswith("Round ")
        assert 0 < tuning.done < tuning.total
        assert isinstance(tuning.rounds[0], Round)
        assert tuning.rounds[0].number == 0
        assert tuning.rounds[0].words > 0

    return check


@pytest.fixture
def check_progress_in(check_progress, toy):
    """check_progress_in(space, name) does the same in an open study, and checks `Drafts` too."""

    def check(space, name):
        task = tasks.Write(toy, [(TEA, None), (ask("Milk?"), None)], Decoding(max_tokens=400), 0)
        drafts = first_progress(lambda report: space.client(report).run(task), has_two_drafts)
        assert drafts.stage == "Writing"
        assert len(drafts.samples) == 2
        assert drafts.samples[0].tokens > 0

        check_progress(
            lambda report: Studio.within(space, report).generate(name, TEA[-1].content, "steered"),
            lambda report: Studio.within(space, report).tune_many([name], "quick"),
        )

    return check
