"""Compares whole calls of two files that anyone may have written, in any two languages."""
