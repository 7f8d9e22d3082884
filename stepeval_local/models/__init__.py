"""Finding, downloading and caching a model, and what a GGUF says about itself."""
