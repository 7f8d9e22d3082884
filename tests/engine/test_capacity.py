"""The size of a GPU's context."""

from stepeval_local.engine.capacity import Sizing
from stepeval_local.engine.memory import Cost, Plan
from stepeval_local.engine.sequence import SequenceState

PLAN = Plan("cuda", 37, 50_176, 128, 1024, 0, Cost(0, 1), Cost(0, 1))


def jobs(count, tokens=200):
    return [SequenceState([0] * tokens, 4096, None) for _ in range(count)]


def test_a_lone_case_has_room_for_a_long_answer_and_stays_lone_if_it_needs_more():
    sizing = Sizing(PLAN, 1000)
    first = sizing.fitting(jobs(1), None)
    assert (first.cells, first.sequences) == (2304, 1)
    assert sizing.fitting(jobs(1, 900), first) == first
    later = sizing.fitting(jobs(1, 1400), first)
    assert (later.cells, later.sequences) == (4608, 1)


def test_a_long_job_takes_the_whole_plan_and_never_more():
    whole = Sizing(PLAN, 1000).fitting(jobs(129), None)
    assert (whole.cells, whole.sequences) == (PLAN.max_cells, 128)
    assert Sizing(PLAN, 1000).fitting(jobs(129, 900), whole) == whole


def test_failures_shrink_it_down_to_one_case():
    sizing, many, tried = Sizing(PLAN, 1000), jobs(129), []
    while not tried or sizing.shrink(tried[-1], many):
        tried.append(sizing.fitting(many, None))
    assert (tried[1].cells, tried[-1].cells, tried[-1].sequences) == (25_088, 1280, 1)
