"""Cascade attention on the CPU, for any mix of prefill and decode, as plain matrix products.

One product multiplies the queries of many sequences by the shared prefix's keys, and another each
sequence's queries by its own keys. Both write into one row of scores, so a single softmax spans
them and nothing is left to merge. With GQA, the query heads of a KV head are further rows of the
same product, which keeps it near full speed even for one token.

A task is one KV head and a few tokens. It runs on one thread, so its scores stay in the CPU cache.
"""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from stepeval_local.native.cpu import CpuBackend
from stepeval_local.native.graph import Copy, Graph, Program
from stepeval_local.native.host_kv import Segment, aligned
from stepeval_local.native.tensor import ADD, DUP, MUL_MAT, SOFT_MAX, Array

MOST_SCORES = 2**18  # In one task.


class Piece(NamedTuple):
    """Consecutive tokens of one sequence."""

    segment: Segment
    rows: slice  # Where they are in the batch.
    cells: slice  # Where they go in the segment.

    def within(self, start: int, stop: int) -> "Piece":
        first, end = max(start, self.rows.start), min(stop, self.rows.stop)
        shift = self.cells.start - self.rows.start
        return Piece(self.segment, slice(first, end), slice(first + shift, end + shift))


class Operands(NamedTuple):
    """One layer's arrays, each (token, head, size). The keys and values are only the batch's."""

    queries: Array
    keys: Array
    values: Array
    result: Array


class CascadeAttention:
    """One batch's attention. Its graph is built for one KV head and layer, and reused for all."""

    def __init__(
        self,
        cpu: CpuBackend,
        prefix: Segment,
        pieces: Sequence[Piece],
        first: Operands,
        scale: float,
    ) -> None:
        (tokens, heads, size), kv_heads = first.queries.shape, first.keys.shape[1]
        self._prefix, self._first, self._scale = prefix, first, scale
        self._group = heads // kv_heads
        self._shared = aligned(max(piece.segment.start for piece in pieces))
        width = self._shared + aligned(max(piece.cells.stop for piece in pieces))
        cuts = _cuts(tokens, MOST_SCORES // self._group // width, kv_heads, cpu.threads)
        most_rows = self._group * max(stop - start for start, stop in pairwise(cuts))
        scratch = cpu.scratch(most_rows * (2 * width + 3 * size))
        self._scores, self._weights = scratch[0, : 2 * most_rows * width].reshape(2, -1)
        vectors = scratch[0, 2 * most_rows * width :][: 3 * most_rows * size]
        self._vectors = vectors.reshape(3, -1, size)

        self._graph, self._masks = Graph(), list[Array]()
        for piece in pieces:
            self._store(piece)
        ends = [len(self._graph)]
        for start, stop in pairwise(cuts):
            overlapping = (p for p in pieces if start < p.rows.stop and p.rows.start < stop)
            self._attend([piece.within(start, stop) for piece in overlapping])
            ends.append(len(self._graph))
        shares = _shares(ends, kv_heads, cpu.threads)

        # Each block of memory: where it is in each layer, and how it moves with head and thread.
        segments = list({piece.segment for piece in pieces} | ({prefix} if self._shared else set()))
        self._segments = np.array([each.addresses for each in segments]).T
        self._fixed = [scratch.ctypes.data, *(mask.ctypes.data for mask in self._masks)]
        regions = [*(each.ctypes.data for each in first), *self._fixed, *self._segments[0]]
        by_head = [each.strides[1] * each.shape[1] // kv_heads for each in first]
        by_head += [0] * len(self._fixed) + [each.layers[0].strides[1] for each in segments]
        self._shifts = np.outer([head for head, _ in shares], by_head) - regions
        self._shifts[:, len(first)] += [copy.thread * scratch.strides[0] for _, copy in shares]
        self._program = Program(cpu, self._graph, [copy for _, copy in shares], regions)

    def run(self, layer: int, operands: Sequence[int]) -> None:
        """Run one layer's attention. `operands` are the addresses of that layer's `Operands`."""
        self._program.run(
            self._shifts + np.concatenate([operands, self._fixed, self._segments[layer]])
        )

    def close(self) -> None:
        self._program.close()

    def _store(self, piece: Piece) -> None:
        segment, rows, cells = piece
        self._graph.add(DUP, segment.keys(0)[0, cells], self._first.keys[rows, 0])
        self._graph.add(DUP, segment.values(0)[0, :, cells].T, self._first.values[rows, 0])

    def _attend(self, pieces: list[Piece]) -> None:
        add, group, shared = self._graph.add, self._group, self._shared
        tokens = slice(pieces[0].rows.start, pieces[-1].rows.stop)
        rows = (tokens.stop - tokens.start) * group
        width = shared + aligned(max(piece.cells.stop for piece in pieces))
        scores = self._scores[: rows * width].reshape(rows, width)
        queries, from_own, from_prefix = self._vectors[:, :rows]

        # Each part: a segment, its scores, the queries that see it, and where their sums go.
        parts = [(self._prefix, scores[:, :shared], queries, from_prefix)] if shared else []
        for segment, at, cells in pieces:
            own = slice((at.start - tokens.start) * group, (at.stop - tokens.start) * group)
            columns = slice(shared, shared + aligned(cells.stop))
            parts.append((segment, scores[own, columns], queries[own], from_own[own]))

        by_token = (-1, group, queries.shape[1])
        add(DUP, queries.reshape(by_token), self._first.queries[tokens, :group])
        for segment, part, seeing, _ in parts:
            add(MUL_MAT, part, segment.keys(0)[0, : part.shape[1]], seeing)
        self._masks.append(mask := self._mask(pieces, width))
        masked = scores.reshape(-1, group, width)[..., -mask.shape[2] :]
        add(ADD, masked, masked, mask)
        add(SOFT_MAX, scores, scores, scale=self._scale)
        for segment, part, _, sums in parts:
            # ggml's fast product, twice the speed of its other one, needs this operand contiguous.
            add(DUP, weights := self._weights[: part.size].reshape(part.shape), part)
            add(MUL_MAT, sums, segment.values(0)[0, :, : part.shape[1]], weights)
        result = self._first.result[tokens, :group]
        if shared:
            add(ADD, result, from_own.reshape(by_token), from_prefix.reshape(by_token))
        else:
            add(DUP, result, from_own.reshape(by_token))

    def _mask(self, pieces: list[Piece], width: int) -> Array:
        """Mask the last columns, which not every token may see. Some hold stale scores."""
        first = min(piece.segment.start for piece in pieces)
        mask = np.full(
            (pieces[-1].rows.stop - pieces[0].rows.start, 1, width - first), -np.inf, "f4"
        )
        tokens = (
            (p.segment.start, cell) for p in pieces for cell in range(p.cells.start, p.cells.stop)
        )
        own = self._shared - first
        for row, (in_prefix, cell) in zip(mask[:, 0], tokens, strict=True):
            row[: in_prefix - first] = row[own : own + cell + 1] = 0
        return mask


def _cuts(tokens: int, most: int, kv_heads: int, threads: int) -> list[int]:
    """Split the batch into equal parts of at most `most` tokens that divide among the threads."""
    parts, step = math.ceil(tokens / max(1, most)), threads // math.gcd(threads, kv_heads)
    parts = min(tokens, math.ceil(parts / step) * step)
    return [tokens * part // parts for part in range(parts + 1)]


def _shares(ends: Sequence[int], kv_heads: int, threads: int) -> list[tuple[int, Copy]]:
    """Give each thread consecutive tasks. Threads that share a head each store its new cells."""
    tasks = list(product(range(kv_heads), pairwise(ends)))
    shares = []
    for (thread, head), own in groupby(
        enumerate(tasks), lambda t: (t[0] * threads // len(tasks), t[1][0])
    ):
        nodes = [node for _, (_, span) in own for node in range(*span)]
        shares.append((head, Copy(thread, [*range(ends[0]), *nodes])))
    return shares
