"""Whole folders: sizing up a migration, and carrying it out."""
