"""Evaluates device code into IR functions."""
