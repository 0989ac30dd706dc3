from dataclasses import replace

from fast_core.data import Drafts, Progress, Sample, within


def test_a_steps_progress_becomes_a_stretch_of_the_whole():
    reported = []
    report = within(reported.append, "Whole", done=10, span=4, total=20)
    report(Progress("Step", 1, 2))
    report(Progress("Step of unknown size"))
    assert reported == [Progress("Whole", 12, 20), Progress("Whole", 10, 20)]


def test_renaming_a_stage_keeps_its_drafts():
    samples = (Sample("Tea", finished=False),)
    assert replace(Drafts("Writing", samples=samples), stage="Answering").samples == samples
