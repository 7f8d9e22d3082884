"""Error-compensated rounding: GPTQ (Frantar et al., 2022), on llama.cpp's own grid.

Columns are rounded one at a time, and the remaining ones compensate for the errors so far. This
minimizes the error of the matrix's output on inputs like the calibration text.
"""

from concurrent.futures import Executor
from functools import cached_property

import numpy as np
from gguf import GGMLQuantizationType as Type
from scipy.linalg import blas, cholesky

from stepeval_local._util.errors import StepEvalError
from stepeval_local.calibration.grid import Bytes, Floats, Grid
from stepeval_local.conversion.weights import Weight
from stepeval_local.native.quantized import quantize

# Added to the Hessian's diagonal, as fractions of each entry and of the median entry. There are
# fewer tokens than columns, so less damping would overfit the calibration text.
_OWN_DAMPING, _MEDIAN_DAMPING = 0.1, 0.2
_SINK_DAMPING = 0.001  # Just enough to keep the factorization stable, for the attention sink.
_TOKENS_AT_ONCE = 1024
_PIECES_AT_ONCE = 50  # A layer's matrix is rounded whole, and the head in parts.
_PART_SIZES = 256, 16, 1  # In columns. Nested parts pass their errors on in large products.


class Compensation:
    """Rounds the matrices that share one input, so that their columns' errors cancel.

    If the Hessian is L Lᵀ, a row's errors e cost |Lᵀe|². Term j of that holds only column j and
    those after it. So, rounding from the last column to the first, each can cancel its own term.
    """

    def __init__(self, inputs: Floats, token_weights: Floats, pool: Executor) -> None:
        """`inputs` has the shape (token, column). The threads of `pool` read the weights."""
        others = np.einsum("tc,tc,t->c", inputs[1:], inputs[1:], token_weights[1:])
        # Every token attends mostly to the first, the attention sink, so its error reaches all.
        # It counts as much as all others together, however large its activations are.
        sink_weight = others.sum() / (inputs[0] @ inputs[0] + 1e-10)
        sink = sink_weight * inputs[0] ** 2
        self._token_weights = np.concatenate([[sink_weight], token_weights[1:]], dtype=np.float32)
        self._inputs, self._pool = inputs, pool
        damping = _OWN_DAMPING * others + _MEDIAN_DAMPING * np.median(others) + _SINK_DAMPING * sink
        self._importance = sink + others + damping + 1e-10  # An input column may be all zeros.
        if not np.isfinite(self._importance).all():
            raise StepEvalError(
                "The model's activations overflow, so it cannot be calibrated. Its weights may be "
                "damaged. To convert it as it is, pass --no-calibration."
            )
        # Important columns are rounded first, while many others are left to compensate for them.
        self._order = np.argsort(self._importance, kind="stable")

    def fit_scales(self, blocks: Bytes, kind: Type, original: Weight) -> None:
        """Encode a matrix again, with scales that suit the columns that matter most."""

        def fit(rows: range) -> None:
            weights = original.read_rows(rows)
            blocks[rows.start : rows.stop] = quantize(weights, kind, self._importance)

        list(self._pool.map(fit, original.pieces()))

    def round(self, blocks: Bytes, kind: Type, original: Weight) -> None:
        """Choose a matrix's levels again, on the scales that `blocks` has."""
        pieces = original.pieces()
        for first in range(0, len(pieces), _PIECES_AT_ONCE):
            some = pieces[first : first + _PIECES_AT_ONCE]
            grid = Grid(blocks[some[0].start : some[-1].stop], kind)
            grid.set_levels(self._levels(self._columns(original, some), grid))

    def _columns(self, original: Weight, pieces: list[range]) -> Floats:
        """Read the original columns of these consecutive pieces, in order of importance."""
        top = pieces[0].start
        columns = np.empty((len(self._order), pieces[-1].stop - top), np.float32)

        def load(rows: range) -> None:
            weights = original.read_rows(rows).take(self._order, axis=1)
            columns[:, rows.start - top : rows.stop - top] = weights.T

        list(self._pool.map(load, pieces))
        return columns

    def _levels(self, columns: Floats, grid: Grid) -> Bytes:
        """Choose each weight's level. This overwrites `columns` with the rounding errors."""
        levels = np.empty(columns.shape, np.uint8)

        def round_part(start: int, targets: Floats, depth: int) -> None:
            """Round one part. `targets` already compensate for the errors of all later columns."""
            if depth == len(_PART_SIZES):
                column = self._order[start]
                levels[column], rounded = grid.nearest(column, targets[0])
                columns[start] -= rounded
                return
            size, stop = _PART_SIZES[depth], start + len(targets)
            for at in reversed(range(start, stop, size)):
                owed = self._feedback[at : at + size, at + size : stop] @ columns[at + size : stop]
                owed += targets[at - start :][:size]
                round_part(at, owed, depth + 1)

        round_part(0, columns, 0)
        return levels

    @cached_property
    def _feedback(self) -> Floats:
        """Lᵀ, scaled to a unit diagonal. It takes most of the memory, so it is built in place."""
        hessian = np.zeros((len(self._order), len(self._order)), np.float32, order="F")
        for start in range(0, len(self._inputs), _TOKENS_AT_ONCE):
            tokens = slice(start, start + _TOKENS_AT_ONCE)
            weighted = self._inputs[tokens].take(self._order, axis=1)
            weighted *= np.sqrt(self._token_weights[tokens, None])
            blas.ssyrk(1, weighted.T, 1, hessian, lower=True, overwrite_c=True)
        np.fill_diagonal(hessian, self._importance[self._order])
        factor: Floats = cholesky(hessian, lower=True, overwrite_a=True, check_finite=False)
        factor /= factor.diagonal().copy()
        return factor.T
