"""Converts a Hugging Face checkpoint to GGUF files."""

SHARD_INDEX = "model.safetensors.index.json"
# The files that conversion reads, besides the weights.
SMALL_FILES = (
    "adapter_config.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "prompt.md",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    SHARD_INDEX,
)
