"""Finds cases for a kernel that takes pointers, and so does not say how its integers relate to its arrays."""
