"""Finds calls of a file's host functions, which tie its kernels' strides and grids to tensors."""
