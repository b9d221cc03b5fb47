"""Searches for the settings that make a kernel fastest, and writes them into its file."""
