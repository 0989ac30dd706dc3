from annotation.runtime import tasks
from annotation.runtime.worker import Call, Priority
from annotation.runtime.worker_process import TaskQueue

ADA, BO, CY = 1, 2, 3


def asked_by(person, priority=Priority.TYPED):
    return Call(tasks.DescribeMachine(), priority, person=person)


def take(turns):
    first = next(iter(turns))
    turns.take(first)
    return first.number


def test_one_persons_many_questions_do_not_hold_up_the_others():
    turns = TaskQueue()
    turns.add(0, asked_by(None, Priority.IDLE))
    for number in (1, 2, 3, 4):
        turns.add(number, asked_by(ADA))
    assert take(turns) == 1
    turns.add(5, asked_by(BO))
    turns.add(6, asked_by(BO))
    assert [take(turns), take(turns)] == [5, 2]
    turns.add(7, asked_by(CY))
    turns.drop(4)
    assert [take(turns) for _ in range(len(turns))] == [6, 7, 3, 0]


def test_questions_that_were_cancelled_cost_their_asker_no_turns():
    turns = TaskQueue()
    for number in range(5):
        turns.add(number, asked_by(ADA))
        turns.drop(number)
    turns.add(5, asked_by(ADA))
    for number in (6, 7, 8):
        turns.add(number, asked_by(BO))
    assert [take(turns) for _ in range(4)] == [5, 6, 7, 8]
