"""All that the gate knows of cuTile, and every patch of its code."""
