"""Error-compensated rounding: GPTQ (Frantar et al., 2022), on llama.cpp's own grid.

Columns are rounded one at a time, and those still to come make up for the errors so far. What is
kept small is the error of the matrix's output, on inputs like those that it was shown.
"""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cholesky

from stepeval_local.calibration.grid import TYPE, Bytes, Floats, Grid, set_levels
from stepeval_local.conversion.weights import Weight
from stepeval_local.native.quantize import quantize

# Added to the Hessian's diagonal, as shares of each entry and of the median one. With fewer tokens
# than columns, less would fit the calibration text at the cost of all other text.
_OWN_DAMPING, _MEDIAN_DAMPING = 0.1, 0.2
_TOKENS_AT_ONCE = 1024
_PART_SIZES = 256, 16, 1  # In columns. Larger parts pass their errors on in larger products.


class Compensation:
    """How the columns of matrices that share these `inputs`, (token, column), cover for each other.

    If the Hessian is L Lᵀ, a row's errors e cost |Lᵀe|². Term j of that holds only column j and
    those after it. So, rounding from the last column to the first, each can cancel its own term.
    """

    def __init__(self, inputs: Floats, token_weights: Floats) -> None:
        squares = np.einsum("tc,tc,t->c", inputs, inputs, token_weights)
        # A column that is always zero still needs some.
        damping = _OWN_DAMPING * squares + _MEDIAN_DAMPING * np.median(squares) + 1e-10
        self._importance = squares + damping
        # The columns that matter most are rounded first, while the most are left to cover for them.
        self._order = np.argsort(self._importance, kind="stable")
        hessian = _hessian(inputs, token_weights, self._order)
        np.fill_diagonal(hessian, self._importance[self._order])
        factor = cholesky(hessian, lower=True, overwrite_a=True, check_finite=False)
        factor /= factor.diagonal().copy()
        self._feedback = factor.T

    def round(self, blocks: Bytes, original: Weight, pool: Executor, refit: bool) -> None:
        """Round a Q4_K matrix again, in place. `pool` reads the original.

        With `refit`, its scales are first fitted to the columns that matter most.
        """
        # In rounding order. Once a column is rounded, its error takes its place.
        columns = np.empty((len(self._order), len(blocks)), np.float32)
        levels = np.empty(columns.shape, np.uint8)

        def load(piece: range) -> None:
            weights, rows = original.read_rows(piece), slice(piece.start, piece.stop)
            columns[:, rows] = weights.take(self._order, axis=1).T
            if refit:
                blocks[rows] = quantize(weights, TYPE, self._importance)

        def round_part(start: int, targets: Floats, depth: int) -> None:
            """`targets` already make up for the errors of all columns after this part."""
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

        list(pool.map(load, original.pieces()))
        grid = Grid(blocks)
        round_part(0, columns, 0)
        set_levels(blocks, levels)


def _hessian(inputs: Floats, token_weights: Floats, order: NDArray[np.intp]) -> Floats:
    """Its lower half, summed in place: for a wide matrix it is most of calibration's memory."""
    hessian = np.zeros((len(order), len(order)), np.float32, order="F")
    for start in range(0, len(inputs), _TOKENS_AT_ONCE):
        tokens = slice(start, start + _TOKENS_AT_ONCE)
        weighted = inputs[tokens].take(order, axis=1)
        weighted *= np.sqrt(token_weights[tokens, None])
        blas.ssyrk(1, weighted.T, 1, hessian, lower=True, overwrite_c=True)
    return hessian
