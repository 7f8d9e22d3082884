"""A model's dimensions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelShape:
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int

    @property
    def cell_bytes_per_layer(self) -> int:
        """The bytes that one token's key and value take in a layer's KV cache, in float16."""
        return 2 * 2 * self.kv_heads * self.head_size


@dataclass(frozen=True)
class SizedShape(ModelShape):
    """A model's dimensions, with the size of its weights at one quantization."""

    weight_bytes: int
    layer_bytes: int  # The mean size of a layer.
    embedding_bytes: int  # Input embeddings, which stay on the host. 0 if they are also the head.


QWEN3_8B_Q4_K_M = SizedShape(
    36, 4096, 12288, 32, 8, 128, 151_936, 40_960, 5_021_827_072, 115_572_736, 350_060_544
)
