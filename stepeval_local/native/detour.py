"""Taking attention out of llama.cpp's graph as it runs, by way of its evaluation callback."""

from typing import NamedTuple

import numpy as np

from stepeval_local.native.attention import Regrouping, regrouping_for
from stepeval_local.native.kernels import Attention, CpuKernels
from stepeval_local.native.library import llama
from stepeval_local.native.tensor import Array, Tensor, operation

_NOTHING, _FLASH = operation("NONE"), operation("FLASH_ATTN_EXT")
_PRODUCT, _SOFTMAX = operation("MUL_MAT"), operation("SOFT_MAX")
_CELLS = 5  # Among the sources of a flash attention node.


class _Site(NamedTuple):
    """One layer's attention in the graph."""

    attention: Attention
    nodes: list[tuple[Tensor, int]]  # Each with its operation.
    result: Array


class AttentionDetour:
    """A batch for which there is no faster way is left to llama.cpp."""

    def __init__(self, threads: int) -> None:
        self._kernels = CpuKernels(threads)
        self._is_declined = False
        self._regrouping: Regrouping | None = None
        self._site: _Site | None = None
        self._failure: BaseException | None = None
        self.callback = llama.ggml_backend_sched_eval_callback(self._visit)

    def end_batch(self) -> None:
        """Forget the batch, and raise what the callback could not raise through C."""
        failure = self._failure
        self._is_declined, self._regrouping, self._site, self._failure = False, None, None, None
        if failure:
            raise failure

    def close(self) -> None:
        self._kernels.close()
        self.callback = None

    def _visit(self, address: int, is_question: bool, _: object) -> bool:
        """llama.cpp asks whether to stop at each node, and calls again once it has reached it.

        It asks ahead: no node since the last stop has run yet.
        """
        if self._is_declined:
            return False
        try:
            return self._skip(Tensor.from_address(address)) if is_question else self._fill_in()
        except BaseException as error:
            self._failure, self._is_declined = error, True
            return False

    def _skip(self, node: Tensor) -> bool:
        if not (site := _site_ending_at(node)):
            return False
        self._regrouping = self._regrouping or regrouping_for(site.attention, self._kernels)
        if not self._regrouping:
            self._is_declined = True
            return False
        self._site = site
        for each, _ in site.nodes:
            each.op = _NOTHING
        return True

    def _fill_in(self) -> bool:
        assert self._site and self._regrouping
        for node, op in self._site.nodes:
            node.op = op  # llama.cpp reuses its graph.
        self._site.result[:] = self._regrouping(self._site.attention)
        return True


def _site_ending_at(node: Tensor) -> _Site | None:
    if node.op == _FLASH and node.src[_CELLS]:
        return _flash_site(node)
    if node.op == _PRODUCT and node.source(1).op == _SOFTMAX:
        return _plain_site(node)
    return None


def _flash_site(node: Tensor) -> _Site:
    queries, keys, values, mask = (node.source(index).array() for index in range(4))
    cells = node.source(_CELLS).array()[0, 0]
    attention = Attention(queries, keys[0], values[0], node.op_params[0], mask, cells)
    return _Site(attention, [(node, _FLASH)], node.array())


def _plain_site(node: Tensor) -> _Site:
    """Without flash attention there are three nodes: the scores, their softmax, and the result."""
    softmax = node.source(1)
    scores = softmax.source(0)
    keys = scores.source(0).array()[0]
    attention = Attention(
        queries=scores.source(1).array(),
        keys=keys,
        values=node.source(0).array()[0].swapaxes(1, 2),
        scale=softmax.op_params[0],
        mask=softmax.source(1).array(),
        cells=np.arange(keys.shape[1], dtype=np.int32)[np.newaxis],
    )
    nodes = [(scores, _PRODUCT), (softmax, _SOFTMAX), (node, _PRODUCT)]
    return _Site(attention, nodes, node.array().swapaxes(1, 2))
