"""Decides what is kept in memory, and so which kernels there are. `scheduler.py` is the way in."""
