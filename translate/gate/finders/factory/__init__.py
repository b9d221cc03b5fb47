"""Judges kernels that bring their own grids and shapes: a program is made by its factories, and called with tensors."""
