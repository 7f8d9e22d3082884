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
        """One token's key and value in the KV cache, in float16."""
        return 2 * 2 * self.kv_heads * self.head_size


@dataclass(frozen=True)
class SizedShape(ModelShape):
    """With the size of the weights at one quantization."""

    weight_bytes: int
    layer_bytes: int  # The mean.
    embedding_bytes: int  # Those that only the input needs, and which stay on the host.


QWEN3_8B_Q4_K_M = SizedShape(
    36, 4096, 12288, 32, 8, 128, 151_936, 40_960, 5_021_827_072, 115_572_736, 350_060_544
)
