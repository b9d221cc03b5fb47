"""Support code for cuTile output."""
