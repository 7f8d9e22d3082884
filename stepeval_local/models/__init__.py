"""Finding, downloading and caching a model."""
