"""`fuse`: kernels for a model that the caller has in memory. Unlike the rest, it runs in the caller's process."""
