from random import Random
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_local.engine.kv_cache import KVCache
from stepeval_local.engine.lengths import AnswerLengths
from stepeval_local.engine.scheduler import Scheduler
from stepeval_local.engine.sequence import SequenceState

PREFIX = [1] * 10


class FakeMemory:
    """Each sequence's tokens, in cells that it must have reserved."""

    def __init__(self, block):
        self.block, self.tokens, self.ends, self.reserved = block, {}, {}, {}

    def open(self, seq_id, in_prefix):
        assert seq_id not in self.tokens
        self.tokens[seq_id], self.ends[seq_id] = PREFIX[:in_prefix], in_prefix

    def reserve(self, seq_id, cells):
        self.reserved[seq_id] = cells

    def copy(self, source, target, positions):
        assert self.ends[source] == positions.start
        self.write(target, positions, self.tokens[source])

    def release(self, seq_id):
        del self.tokens[seq_id], self.reserved[seq_id]

    def write(self, seq_id, positions, tokens):
        assert positions.start == len(self.tokens[seq_id])
        assert positions.stop <= self.ends[seq_id] + self.reserved[seq_id]
        self.tokens[seq_id] += [tokens[at] for at in positions]


def batches_of(memory, cells, jobs, sequences=64, batch_tokens=256, tile=16):
    """Run prompts to their answers' lengths, which the scheduler is not told."""
    lengths = AnswerLengths()
    scheduler = Scheduler(KVCache(memory, cells, sequences), lengths, batch_tokens, tile)
    scheduler.waiting.extend(SequenceState(prompt, 4096, answer, PREFIX) for prompt, answer in jobs)
    while scheduler.waiting or scheduler.running:
        yield (batch := scheduler.next_batch())
        for sequence, _ in batch:
            if not sequence.pending:
                sequence.tokens.append(sequence.generated % 3)
                if sequence.generated == sequence.work:
                    scheduler.remove(sequence)
                    lengths.add(sequence.generated)


prompts = st.tuples(st.integers(8, 10), st.lists(st.integers(0, 2), max_size=40))
jobs = st.lists(
    st.tuples(prompts.map(lambda p: PREFIX[: p[0]] + p[1]), st.integers(1, 60)), max_size=25
)
kinds = st.sampled_from([(1, None), (8, 4), (64, 1)])


@settings(max_examples=200)
@given(jobs, st.integers(0, 900), st.integers(1, 8), st.integers(8, 40), kinds)
def test_it_never_exceeds_the_cache_and_always_finishes(jobs, spare, sequences, batch_tokens, kind):
    memory, tile = FakeMemory(kind[0]), kind[1]
    cells = max((len(prompt) - 7 + answer for prompt, answer in jobs), default=1) + spare
    for number, batch in enumerate(batches_of(memory, cells, jobs, sequences, batch_tokens, tile)):
        assert number < 20_000
        assert 0 < sum(len(positions) for _, positions in batch) <= batch_tokens
        assert tile or len(batch) == 1 or all(len(positions) == 1 for _, positions in batch)
        assert sum(memory.reserved.values()) <= cells
        for sequence, positions in batch:
            assert 0 < sequence.seq_id <= sequences + 1
            memory.write(sequence.seq_id, positions, sequence.tokens)
            assert memory.tokens[sequence.seq_id] == sequence.tokens[: sequence.computed]


def prefill_tokens(batches):
    return sum(len(at) for batch in batches for s, at in batch if at.start < len(s.prompt))


@pytest.mark.parametrize(("tile", "sequences"), [(16, 8), (None, 8), (16, 1)])
def test_a_goal_is_computed_once(tile, sequences):
    jobs = [([*PREFIX, *[goal] * 50, own, own], 5) for goal in (2, 3) for own in (4, 5, 6)]
    batches = batches_of(Mock(block=1), 9000, jobs, sequences, tile=tile)
    assert prefill_tokens(batches) == 2 * 50 + 6 * 2


@pytest.mark.parametrize("cells", [6000, 13_500, 30_000])
def test_a_long_run_fills_its_tiles_and_computes_little_twice(cells):
    random = Random(0)
    jobs = [
        ([*PREFIX, *[n + 2] * random.randint(350, 550)], random.randint(80, 400))
        for n in range(300)
    ]
    batches = list(batches_of(Mock(block=64), cells, jobs))
    assert prefill_tokens(batches) < 1.05 * sum(len(prompt) - len(PREFIX) for prompt, _ in jobs)
    sizes = [sum(len(positions) for _, positions in batch) for batch in batches]
    if cells > 10_000:  # With under a tile of sequences, one more is worth more than a full tile.
        assert sum(sizes) > 0.95 * sum(n + -n % 16 for n in sizes)
    assert sum(answer for _, answer in jobs) / len(batches) > 0.7 * cells / 600
