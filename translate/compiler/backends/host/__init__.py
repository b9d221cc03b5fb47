"""Puts translated functions back into the user's file. Everything else stays byte for byte."""
