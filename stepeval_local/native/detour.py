"""Replaces the attention in llama.cpp's graph with ours, through its evaluation callback."""

from collections.abc import Sequence
from ctypes import c_int

from stepeval_local.native.attention import CascadeAttention, Operands, Piece
from stepeval_local.native.cpu import CpuBackend
from stepeval_local.native.host_kv import Segment
from stepeval_local.native.library import llama
from stepeval_local.native.tensor import FLASH_ATTN_EXT, NONE, Tensor

_OP = Tensor.op.offset


class AttentionDetour:
    """Intercepts attention nodes. llama.cpp's own cache holds only the current batch."""

    def __init__(self, cpu: CpuBackend, layers: int) -> None:
        self._cpu, self._layers = cpu, layers
        self._attention: CascadeAttention | None = None
        self._failure: BaseException | None = None
        self.callback = llama.ggml_backend_sched_eval_callback(self._visit)

    def begin_batch(self, prefix: Segment, pieces: Sequence[Piece]) -> None:
        self._batch: tuple[Segment, Sequence[Piece]] | None = prefix, pieces
        self._layer = 0

    def end_batch(self, is_complete: bool) -> None:
        """Forget the batch, and raise what the callback could not raise through C."""
        if self._attention:
            self._attention.close()
        failure, self._attention, self._batch, self._failure = self._failure, None, None, None
        if failure:
            raise failure
        if is_complete and self._layer != self._layers:
            raise RuntimeError(
                f"llama.cpp's graph had attention in {self._layer} layers, not {self._layers}"
            )

    def _visit(self, address: int, is_question: bool, _: object) -> bool:
        """llama.cpp asks whether to stop at each node, and calls again once it has reached it."""
        op = c_int.from_address(address + _OP)
        if is_question:
            if op.value != FLASH_ATTN_EXT:
                return False
            op.value = NONE
            return True
        op.value = FLASH_ATTN_EXT  # llama.cpp reuses its graph.
        try:
            self._fill_in(Tensor.from_address(address))
        except BaseException as error:
            self._failure = error
        return not self._failure

    def _fill_in(self, node: Tensor) -> None:
        assert self._batch
        tensors = node.source(0), node.source(1), node.source(2), node
        if not self._attention:
            queries, keys, values, result = (tensor.array() for tensor in tensors)
            # llama.cpp may have split the tokens into equal runs, but they are still in order.
            by_token = (-1, *result.shape[2:])
            operands = Operands(
                queries.swapaxes(1, 2).reshape(by_token, copy=False),
                keys[0].swapaxes(0, 1),
                values[0].swapaxes(0, 1),
                result.reshape(by_token, copy=False),
            )
            self._attention = CascadeAttention(self._cpu, *self._batch, operands, node.op_params[0])
        self._attention.run(self._layer, [tensor.data for tensor in tensors])
        self._layer += 1
