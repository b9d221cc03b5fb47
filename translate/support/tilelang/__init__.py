"""Support code for TileLang output."""
