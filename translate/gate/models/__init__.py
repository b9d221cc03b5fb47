"""The gate for a torch source. It compares whole calls, since the source has no kernels to pair."""
