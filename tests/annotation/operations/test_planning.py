import pytest

from annotation import Studio, StudioError
from annotation.cli import terminal
from fast_core.evaluation import sample_size


def test_a_plan_needs_no_label_and_finds_that_more_data_help(counted, monkeypatch):
    monkeypatch.setattr(sample_size, "STUDIES", 6)
    monkeypatch.setattr(sample_size, "INDIVIDUALS", 30)
    monkeypatch.setattr("annotation.planning.ENOUGH", 0.5)
    plan = Studio.within(counted).plan(people=[3, 30], labels=[4, 40], effect=0.8)
    smallest, *_, largest = plan.designs
    assert [(one.people, one.labels) for one in plan.designs] == [
        (3, 4),
        (3, 40),
        (30, 4),
        (30, 40),
    ]
    assert smallest.power.high < largest.power.low
    assert smallest.margin > 3 * largest.margin
    assert smallest.named.value == 0 < largest.named.low
    assert "ask 30 people for 40 labels each" in terminal.plan(plan)


def test_a_plan_asks_for_no_more_labels_than_the_questions_allow(counted, monkeypatch):
    monkeypatch.setattr(sample_size, "STUDIES", 1)
    monkeypatch.setattr(sample_size, "INDIVIDUALS", 1)
    counted.study.change_settings(show="all")
    plan = Studio.within(counted).plan(people=[3], labels=[500])
    questions = len(counted.study.questionnaire.prompts)
    assert [design.labels for design in plan.designs] == [questions]
    assert f"more than {questions} labels" in plan.advice


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"people": [2]}, "3 to 1,000 people"),
        ({"labels": [0]}, "at least one label"),
        ({"labels": [2.5]}, "whole"),
        ({"people": [1000], "labels": [1000]}, "at most 20,000 labels"),
        ({"effect": float("nan")}, "above 0"),
    ],
)
def test_a_plan_past_its_limits_is_refused_before_any_work(studio, asked, message):
    with pytest.raises(StudioError, match=message):
        studio.plan(**asked)
