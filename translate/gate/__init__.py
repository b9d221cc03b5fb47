"""The gate: checks that a translation computes what its source does, and is not slow."""
