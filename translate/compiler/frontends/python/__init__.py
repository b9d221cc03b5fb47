"""Reads Python without running it. Nothing here knows a kernel language."""
