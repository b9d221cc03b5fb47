"""All that the gate knows of TileLang, and every patch of its code."""
