"""A graph of whole tensors, and its fusion into kernels of the tile IR."""
