"""The metadata of a GGUF file: its keys, the model's shape, and reading them."""
