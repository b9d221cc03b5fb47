"""Support code for every target."""
