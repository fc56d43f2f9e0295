"""The pipeline, its worker processes and the cache."""
