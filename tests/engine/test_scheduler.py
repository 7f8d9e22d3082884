from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_local.engine.scheduler import Scheduler
from stepeval_local.engine.sequence import SequenceState


class FakePool:
    """Cells as llama.cpp keeps them: shared between slots, and free once no slot has them."""

    def __init__(self):
        self.slots = {}

    def share(self, source, target, length):
        assert target not in self.slots
        assert length <= len(self.slots[source])
        self.slots[target] = self.slots[source][:length]

    def release(self, slot):
        self.slots.pop(slot, None)

    def write(self, slot, position, token):
        cells = self.slots.setdefault(slot, [])
        assert position == len(cells)
        cells.append([token])

    @property
    def used(self):
        return len({id(cell) for cells in self.slots.values() for cell in cells})


jobs = st.lists(
    st.tuples(st.lists(st.integers(0, 2), max_size=30), st.integers(1, 60)), max_size=25
)


@settings(max_examples=150)
@given(jobs, st.integers(0, 300), st.integers(1, 8), st.integers(8, 40), st.sampled_from([1, 4]))
def test_it_never_exceeds_the_pool_and_always_finishes(jobs, spare, most, batch_rows, tile):
    prefix, pool = [7] * 10, FakePool()
    cells = max((len(prefix) + len(own) + answer for own, answer in jobs), default=10) + spare
    scheduler = Scheduler(pool, cells, most, batch_rows, tile)
    for position, token in enumerate(prefix):
        pool.write(0, position, token)
    scheduler.park(prefix)
    scheduler.waiting.extend(SequenceState(prefix + own, 4096, answer) for own, answer in jobs)

    for _ in range(20_000):
        if not scheduler.waiting and not scheduler.running:
            return
        batch = scheduler.next_batch()
        assert 0 < sum(len(positions) for _, positions in batch) <= batch_rows
        for sequence, positions in batch:
            assert 0 <= sequence.seq_id <= most
            for position in positions:
                pool.write(sequence.seq_id, position, sequence.tokens[position])
        assert pool.used <= cells
        for sequence, _ in batch:
            if not sequence.pending:
                assert [token for [token] in pool.slots[sequence.seq_id]] == sequence.tokens
                sequence.tokens.append(sequence.generated % 3)
                if sequence.generated == sequence.work:
                    scheduler.remove(sequence)
    raise AssertionError("it did not finish")


def test_a_shared_prefix_is_computed_once():
    pool = FakePool()
    scheduler = Scheduler(pool, 1000, 8, 100)
    scheduler.waiting.extend(
        SequenceState([*range(50), goal, own, own], 5, None) for goal in (1, 2) for own in (1, 2)
    )
    computed = []
    for _ in range(4):
        [(sequence, positions)] = scheduler.next_batch()
        computed.append(len(positions))
        for position in positions:
            pool.write(sequence.seq_id, position, sequence.tokens[position])
        sequence.tokens.append(0)
    assert computed == [53, 2, 3, 2]


def test_a_long_prompt_is_cut_into_even_parts_of_whole_tiles():
    scheduler = Scheduler(FakePool(), 1000, 8, 256, tile=16)
    scheduler.waiting.append(SequenceState(range(520), 5, None))
    assert [len(scheduler.next_batch()[0][1]) for _ in range(3)] == [176, 176, 168]


def run_to_the_end(scheduler):
    """How many rows of prompts ran, and how many sequences were in each decoding step."""
    prompt_rows, steps = 0, []
    while scheduler.waiting or scheduler.running:
        batch = scheduler.next_batch()
        if len(batch[0][1]) > 1:
            prompt_rows += len(batch[0][1])
        else:
            steps.append(len(batch))
        for sequence, _ in batch:
            if not sequence.pending:
                sequence.tokens.append(0)
                if sequence.generated == sequence.max_tokens:
                    scheduler.remove(sequence)
    return prompt_rows, steps


def equal_jobs(cells, count, prefix=(), slots=64):
    scheduler = Scheduler(Mock(), cells + len(prefix), slots, 256, tile=16)
    prompts = ([*prefix, *[case] * 100] for case in range(count))
    scheduler.waiting.extend(SequenceState(prompt, 100, None) for prompt in prompts)
    return scheduler


@pytest.mark.parametrize("cells", range(3000, 12_000, 1500))
@pytest.mark.parametrize("prefix", [[], [-1] * 1000], ids=len)
def test_answers_of_the_expected_length_are_never_preempt(cells, prefix):
    prompt_rows, _ = run_to_the_end(equal_jobs(cells, 200, prefix))
    assert prompt_rows == len(prefix) + 200 * 100


def test_a_tile_is_not_begun_for_a_few_sequences():
    _, steps = run_to_the_end(equal_jobs(cells=20 * 200, count=160))
    assert max(steps) == 16


def test_a_last_short_tile_needs_room_only_for_its_own_slots():
    _, steps = run_to_the_end(equal_jobs(cells=21 * 200, count=40, slots=20))
    assert max(steps) == 20
